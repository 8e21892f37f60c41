# SPDX-License-Identifier: GPL-2.0-only
"""The tools tree takes nothing from the host."""

import os
import re
import subprocess
from pathlib import Path
from typing import get_args

import pytest

from adelie.tools import Part, tools


def dynamic_programs(root):
    for path in (root / "usr").rglob("*"):
        if not path.is_symlink() and path.is_file() and ".so" not in path.name:
            with path.open("rb") as file:
                head = file.read(4096)
            if head.startswith(b"\x7fELF") and b"/lib64/ld-linux" in head:
                yield path


def libraries(program, **environment):
    """The dynamic linker lists them, and runs nothing."""
    environment |= {"LD_TRACE_LOADED_OBJECTS": "1"}
    listing = subprocess.run([program], env=environment, capture_output=True, text=True, check=True)
    return re.findall(r"=> (not found|\S+)", listing.stdout)


@pytest.mark.vm
@pytest.mark.parametrize("part", get_args(Part))
def test_every_program_loads_the_trees_own_libraries(part):
    root = tools(part).root
    programs = list(dynamic_programs(root))
    assert programs
    for program in programs:
        found = libraries(program, LD_LIBRARY_PATH="/usr/lib/x86_64-linux-gnu")
        assert any("libc.so" in name for name in found), program
        assert [name for name in found if not name.startswith(str(root))] == [], program


def test_the_compiler_reads_only_the_trees_files_and_its_programs_run(tmp_path):
    source, program = tmp_path / "a.cc", tmp_path / "a"
    source.write_text("#include <iostream>\nint main() { std::cout << __GNUC__; }\n")
    read = tools().output("g++", "-M", source).partition(str(source))[2].split()
    read += tools().output("g++", "-Wl,--trace", "-o", program, source).split()
    files = [name for name in [*read, *libraries(program)] if Path(name).is_file()]
    assert len(files) > 50
    assert [name for name in files if not name.startswith(str(tools().root))] == []
    assert subprocess.check_output([program], env={}) == b"14"


@pytest.mark.vm
def test_qemu_looks_for_its_firmware_in_the_tree_first():
    folders = tools("qemu").output("qemu-system-x86_64", "-L", "help").split()
    first = next(folder for folder in folders if Path(folder, "bios-256k.bin").exists())
    assert first.startswith(str(tools("qemu").root))


@pytest.mark.vm
def test_the_printed_path_runs_the_tools(adelie):
    environment = os.environ | {"PATH": adelie("tools").stdout.strip()}
    script = "gcc -dumpversion; qemu-system-x86_64 --version; cargo --version"
    said = subprocess.check_output(["/bin/sh", "-ec", script], env=environment, text=True)
    assert re.match(r"14\nQEMU emulator version 10\..*\ncargo ", said, re.DOTALL)
