# SPDX-License-Identifier: GPL-2.0-only
"""Each series against the real source, with nothing but the series that it needs."""

import re
from pathlib import PurePosixPath

import pytest

from adelie.build.catalogue import read_catalogue
from adelie.build.patches import apply_series
from adelie.build.series import read_overlay, read_patches
from adelie.build.source import find_source
from adelie.core.errors import AdelieError

SERIES = read_catalogue().series
# What an #ifdef of the other series' option guards
OPTIONAL = {("arch/x86/adelie/cover.h", "flare.h")}


@pytest.fixture(scope="module")
def pristine(settings):
    with find_source(settings.kernel_source).unpacked() as tree:
        yield tree


def foreign_includes(pristine, names):
    """Where a tree with these series includes a header that only another series has."""
    tree = apply_series(pristine, read_patches(names)) | read_overlay(names)
    others = read_overlay([name for name in SERIES if name not in names])
    headers = {PurePosixPath(path).name for path in others if "include/" in path}
    return {
        (path, header)
        for path, file in tree.items()
        for header in re.findall(r"#include <\w+/(.+)>", file.content.decode(errors="replace"))
        if header in headers
    }


@pytest.mark.vm
@pytest.mark.parametrize("name", SERIES)
def test_a_series_applies_on_those_that_it_needs(pristine, name):
    needed = read_catalogue().with_needs([name])
    before, after = (apply_series(pristine, read_patches(s)) for s in (needed[:-1], needed))
    assert after != before
    assert [path for path in read_overlay([name]) if (pristine / path).exists()] == []
    assert foreign_includes(pristine, needed) <= OPTIONAL


@pytest.mark.vm
def test_a_series_does_not_apply_without_one_that_it_needs(pristine):
    with pytest.raises(AdelieError, match=r"patches/flare/0001-.* does not apply"):
        apply_series(pristine, read_patches(["common", "flare"]))


def test_no_patch_is_in_two_series():
    subjects = [
        re.search(rb"^Subject: (.*)", patch.content, re.MULTILINE)[1]
        for patch in read_patches(list(SERIES)).values()
    ]
    assert len(subjects) == len(set(subjects)) > len(SERIES)
