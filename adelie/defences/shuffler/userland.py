# SPDX-License-Identifier: GPL-2.0-only
"""Real programs to shuffle, built from Debian's source packages."""

import os
from functools import partial
from pathlib import Path

from adelie.build.image import SUITE, debian_sources, host_apt_targets
from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir

PACKAGES = {
    "bzip2": "bzip2",
    "duktape": "duktape",
    "lua": "lua5.4",
    "nginx": "nginx",
    "sqlite": "sqlite3",
    "testfixture": "sqlite3",
}
"""What benchmark/shuffler/build.sh can build, and from which package."""

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _fetch(package: str, folder: Path) -> None:
    """With lists of our own, this needs no root, and no deb-src line in the host's apt."""
    # The release alone: a security update would change what is measured from week to week.
    lines = [line for line in debian_sources(host_apt_targets()) if line.endswith(f" {SUITE} main")]
    if not lines:
        raise AdelieError(
            "This host's apt knows no mirror of Debian 12, whose source packages are needed.",
            "On Debian 12, run `apt-get update`. Elsewhere, use a container of it.",
        )
    with cache.scratch() as apt, progress.task(f"Fetching the source of {package}", seconds=20):
        (apt / "lists/partial").mkdir(parents=True)
        text = "".join(f"deb-src [signed-by={_KEYRING}] {line[4:]}\n" for line in lines)
        (apt / "sources.list").write_text(text)
        places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "lists/partial"}
        places |= {"State::Lists": "lists", "Cache": ""}
        options = [f"-oDir::{name}={apt / place}" for name, place in places.items()]
        for step in (["update"], ["source", "--download-only", package]):
            process.run(
                ["apt-get", "--quiet", *options, *step],
                cwd=folder,
                failure=f"apt-get could not fetch the source of {package}.",
                next_step="Check the network, and that the host's Debian mirror has sources.",
            )


def build_program(name: str) -> Path:
    """A folder with the program, under this name, and what else build.sh keeps."""
    script = data_dir("benchmark") / "shuffler/build.sh"
    package = PACKAGES[name]
    sources = cache.entry("source-packages", package, partial(_fetch, package), keep=len(PACKAGES))
    (description,) = sources.glob("*.dsc")

    def fill(folder: Path) -> None:
        with cache.scratch() as work, progress.task(f"Building {name}", seconds=60):
            process.run(
                ["sh", script, name, description, folder],
                cwd=work,
                env={**os.environ, "MAKEFLAGS": f"-j{len(os.sched_getaffinity(0))}"},
                failure=f"{name} cannot be built from {description.name}.",
                next_step="Run `make setup`, and then try again.",
            )

    key = cache.digest(script.read_bytes(), description.name, process.output("gcc", "--version"))
    return cache.entry(f"programs/{name}", key, fill, keep=1)
