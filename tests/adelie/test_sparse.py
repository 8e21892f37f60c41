# SPDX-License-Identifier: GPL-2.0-only
"""sparse needs a configured tree, so it runs with the tests that build kernels."""

import re

import pytest

from adelie.build.recipe import read_recipe
from adelie.build.workspace import open_workspace
from adelie.tools import tools

pytestmark = pytest.mark.vm


@pytest.mark.parametrize("kernel", ["kaslr", pytest.param("kaslr-debug", marks=pytest.mark.slow)])
def test_sparse_finds_nothing_in_our_code(settings, kernel):
    lines = []
    with open_workspace(read_recipe(kernel, settings)) as workspace:
        make = ["make", "-C", workspace.objects, "-j2", "C=2", "arch/x86/adelie/"]
        make.append(f"CHECK={tools('checks').program('sparse')}")
        tools().run(make, on_line=lines.append, failure="sparse failed.")
    assert any("CHECK" in line and "adelie/core.c" in line for line in lines)
    assert [line for line in lines if re.search(r"/adelie[\w/]*\.[ch]:\d+", line)] == []
