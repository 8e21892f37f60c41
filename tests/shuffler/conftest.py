# SPDX-License-Identifier: GPL-2.0-only
import functools
import re
import subprocess
from pathlib import Path

import pytest

from adelie.defences.shuffler.launch import Shuffling
from adelie.defences.shuffler.native import command_for
from adelie.defences.shuffler.userland import PACKAGES, source_package
from adelie.tools import tools

PROGRAMS = Path(__file__).with_name("programs")
LINKING = {"static": ["-static-pie"], "dynamic": [], "stripped": ["-static-pie", "-s"]}


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """compiled("threads.c", "dynamic") is the path of that program."""

    @functools.cache
    def build(name, linking="static"):
        program = tmp_path_factory.mktemp(linking) / Path(name).stem
        compiler = "g++" if name.endswith(".cc") else "gcc"
        command = [compiler, "-O2", *LINKING[linking], "-o", program, PROGRAMS / name]
        subprocess.run(command, check=True)
        return program

    return build


@pytest.fixture(scope="session")
def gcc():
    """gcc(path, "int main() {}", "-s") compiles that text, and gives the path."""

    def build(path, source, *flags):
        command = ["gcc", "-O2", "-w", "-xc", "-", "-o", path, *flags]
        subprocess.run(command, input=source, text=True, check=True)
        return path

    return build


@pytest.fixture(scope="session")
def functions_named(run):
    """The functions of a program whose addresses a message has, in its order."""

    def look_up(program, message):
        addresses = re.findall(rf"{re.escape(str(program))} (0x\w+)", message)
        return run("addr2line", "-f", "-e", program, *addresses).stdout.splitlines()[::2]

    return look_up


@pytest.fixture(scope="session")
def run():
    """run(program, "argument", period_ms=5) shuffles it. With no such keyword, it is native."""

    def start(*argv, cwd=None, timeout=300, under=(), **how):
        command = [*under, *command_for(argv, Shuffling(**how) if how else None)]
        done = subprocess.run(command, cwd=cwd, timeout=timeout, input=b"", capture_output=True)
        done.stdout, done.stderr = done.stdout.decode("latin-1"), done.stderr.decode("latin-1")
        # Whether that is said depends on the machine's load.
        done.stderr = re.sub("adelie: shuffling is late.*\n", "", done.stderr)
        return done

    return start


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    @functools.cache
    def unpack(name):
        package = source_package(PACKAGES[name])
        folder = tmp_path_factory.mktemp(name) / "source"
        tools().run(["dpkg-source", "--no-check", "--extract", package, folder], failure=name)
        return folder

    return unpack
