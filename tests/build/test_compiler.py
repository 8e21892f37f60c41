# SPDX-License-Identifier: GPL-2.0-only
"""What CC may name, and that it reaches kbuild."""

import os

import pytest

from adelie.build.compiler import Compiler, host_compiler
from adelie.core import process
from adelie.core.errors import AdelieError
from adelie.tools import tools


@pytest.fixture
def disguised(tmp_path):
    """The tree's GCC, behind a script that edits what it prints."""

    def write(edit):
        script = tmp_path / "other-cc"
        script.write_text(f"#!/bin/sh\n{tools().program('gcc')} \"$@\" | sed '{edit}'\n")
        script.chmod(0o755)
        return str(script)

    return write


def test_the_compiler_reaches_kbuild_and_another_one_rebuilds(project, disguised, monkeypatch):
    with (project.linux / "Makefile").open("a") as makefile:
        makefile.write("$(file >$(O)/compilers,$(CC), $(HOSTCC))\n")
    project.build()
    everything = project.compiled()
    assert (project.tree() / "obj/compilers").read_text() == "gcc, gcc\n"

    cc = "env " + disguised("s/^gcc/other-cc/")
    monkeypatch.setenv("CC", cc)
    monkeypatch.setenv("PATH", f"{tools().path}:{os.environ['PATH']}")
    project.build()
    assert project.compiled() == everything
    assert (project.tree() / "obj/compilers").read_text() == f"{cc}, {cc}\n"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("s/__GNUC__ .*/__GNUC__ 11/", "is GCC 11, which is too old"),
        ("s/__GNUC_MINOR__/__clang__/", "is not GCC"),
        ("d", "is not GCC"),
        ("s,^/.*/plugin/,plugin/,", "has no headers for plugins"),
    ],
)
def test_a_compiler_that_cannot_load_the_plugin_is_refused(disguised, edit, message):
    with pytest.raises(AdelieError, match=message):
        Compiler.named(disguised(edit))


@pytest.mark.parametrize(
    ("cc", "message"),
    [("gcc-99", "gcc-99 is not installed"), ("'gcc", "No closing quot"), ("gcc -O3", "options")],
)
def test_a_value_that_names_no_compiler_is_refused(cc, message):
    with pytest.raises(AdelieError, match=message) as refusal:
        Compiler.named(cc)
    assert "unset it" in refusal.value.next_step


def test_a_host_that_lacks_a_helper_is_told_before_the_build(monkeypatch, tmp_path):
    for name in ("gcc", "g++", "as", "ld"):
        (tmp_path / name).symlink_to(tools().program(name))
    (tmp_path / "setpriv").symlink_to(process.which("setpriv"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(AdelieError, match=r"(?s)bc: not found.*Debian's packages are bc, "):
        host_compiler()
