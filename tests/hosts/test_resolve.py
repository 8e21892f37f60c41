# SPDX-License-Identifier: GPL-2.0-only
"""Which packages a set holds."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.core.errors import AdelieError
from adelie.tools.resolve import Index

NAMES = st.sampled_from(["a", "b", "g++", "lib1.2-dev", "e", "f"])


def index(**packages):
    text = "\n".join(
        f"Package: {name}\nVersion: 1.10\nFilename: pool/{name}.deb\nSHA256: 0\n{fields}".strip()
        + "\n"
        for name, fields in packages.items()
    )
    return Index([("main", text)])


def chosen(found, *skip):
    return {pin.name for pin in found.binaries(["a"], skip)}


@given(st.dictionaries(NAMES, st.lists(st.lists(NAMES, min_size=1, max_size=2), max_size=3)))
def test_every_dependency_is_met_and_every_package_has_a_reason(needs):
    needs = {name: [] for name in NAMES.elements} | needs
    fields = {
        name: "Depends: " + ", ".join(" | ".join(f"{c}:any (>= 1.9)" for c in g) for g in groups)
        for name, groups in needs.items()
    }
    names = chosen(index(**fields))
    groups = [group for name in names for group in needs[name]]
    assert all(names.intersection(group) for group in groups)
    assert names <= {"a", *(group[0] for group in groups)}


def test_a_virtual_package_a_version_and_a_skipped_dependency():
    found = index(a="Pre-Depends: awk\nDepends: b (>= 2) | c, d", b="", c="", d="",
                  mawk="Provides: editor (= 1), awk")  # fmt: skip
    assert chosen(found) == {"a", "c", "d", "mawk"}
    assert chosen(found, "[d]*", "awk") == {"a", "c"}


def test_what_the_mirror_lacks_is_named():
    with pytest.raises(AdelieError, match=r"a needs b \(= 1.1\)"):
        chosen(index(a="Depends: b (= 1.1)", b=""))
    with pytest.raises(AdelieError, match="no package a"):
        chosen(index(b=""))
