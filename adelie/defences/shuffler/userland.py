# SPDX-License-Identifier: GPL-2.0-only
"""Real programs to shuffle, from Debian's packages."""

import json
from pathlib import Path

from adelie.core import cache, process, progress
from adelie.core.paths import data_dir
from adelie.tools import tools
from adelie.tools.packages import package_set

PACKAGES = {
    "bzip2": "bzip2",
    "duktape": "duktape",
    "lua": "lua5.4",
    "nginx": "nginx",
    "sqlite": "sqlite3",
    "testfixture": "sqlite3",
}
"""What benchmark/shuffler/build.sh can build, and from which package."""


def source_package(name: str) -> Path:
    """Its .dsc file, beside the files that this lists."""
    files = package_set("sources").files()
    return next(file for file in files if file.match(f"{name}_*.dsc"))


def build_program(name: str) -> Path:
    """A folder with the program, under this name, and what else build.sh keeps."""
    script = data_dir("benchmark") / "shuffler/build.sh"
    description = source_package(PACKAGES[name])

    def fill(folder: Path) -> None:
        with cache.scratch() as work, progress.task(f"Building {name}", seconds=60):
            tools().run(
                ["dash", script, name, description, folder],
                cwd=work,
                env={"MAKEFLAGS": f"-j{process.cores()}"},
                failure=f"{name} cannot be built from {description.name}.",
            )

    key = cache.digest(script.read_bytes(), description.name, tools().root.name)
    return cache.entry(f"programs/{name}", key, fill, keep=1)


def build_python(folder: Path) -> Path:
    """A program that runs Debian's own CPython, as it is installed."""
    home, program = tools("cpython").root / "usr", folder / "cpython"
    source, libraries = data_dir("benchmark") / "shuffler/python.c", home / "lib/x86_64-linux-gnu"
    link = [f"-L{libraries}", "-l:libpython3.13.so.1", "-Xlinker", f"-rpath={libraries}"]
    link += ["-Wl,--allow-shlib-undefined"]  # The library finds its own as it loads.
    flags = ["-O2", "-Wall", "-s", f"-DHOME={json.dumps(str(home))}"]
    tools().run(["gcc", *flags, "-o", program, source, *link], failure=f"Cannot compile {source}.")
    return program
