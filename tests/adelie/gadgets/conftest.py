# SPDX-License-Identifier: GPL-2.0-only
import re
import subprocess
import sys
from pathlib import Path

import pytest

# `return` is what a compiler and objtool make of `ret` in a kernel with return thunks.
PRELUDE = r"""
.macro return
99: jmp __x86_return_thunk
.pushsection .return_sites, "a"
.long 99b - .
.popsection
.endm
.text
start:
"""


@pytest.fixture(scope="session")
def assemble(tmp_path_factory):
    """assemble("pop %rdi; return") gives the path of a module, or of a kernel, with that code."""

    def run(code, *, kernel=False, release="6.12.0", adelie=False, bits=64):
        folder = tmp_path_factory.mktemp("elf")
        info = f'\n.section .modinfo, "a"\n.asciz "vermagic={release} SMP"\n'
        info += '.asciz "adelie=Y"\n' * adelie
        source = PRELUDE + code + ("\n" if kernel else info)
        subprocess.run(
            ["as", f"--{bits}", "-o", "a.ko"], input=source.encode(), cwd=folder, check=True
        )
        if not kernel:
            return folder / "a.ko"
        start = "0xffffffff81000000"
        link = [f"-Ttext={start}", f"--entry={start}", f"--defsym=__x86_return_thunk={start}"]
        subprocess.run(["ld", *link, "-o", "vmlinux", "a.ko"], cwd=folder, check=True)
        return folder / "vmlinux"

    return run


@pytest.fixture
def ropper_count(tmp_path):
    """How many gadgets Ropper's own command finds in these bytes."""

    def run(code):
        (tmp_path / "raw").write_bytes(code)
        command = [Path(sys.executable).with_name("ropper"), "--file", tmp_path / "raw", "--raw"]
        command += ["--arch", "x86_64", "--type", "rop", "--nocolor", "--single"]
        # It keeps a cache in the home folder.
        home = {"HOME": str(tmp_path)}
        output = subprocess.check_output(command, env=home, stderr=subprocess.DEVNULL, text=True)
        return int(re.search(r"^(\d+) gadgets found", output, re.MULTILINE)[1])

    return run
