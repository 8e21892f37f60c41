# SPDX-License-Identifier: GPL-2.0-only
"""The launcher and the runtime in shuffler/."""

import functools
import shutil
from pathlib import Path

from adelie.build.crate import PRODUCTS, cargo, crate_key, open_crate
from adelie.core import cache, progress
from adelie.core.paths import cache_dir
from adelie.tools import tools

LAUNCHER = "adelie-shuffle"

_RUNTIME_FLAGS = [
    *("-O2", "-std=gnu11", "-Wall", "-Werror"),
    *("-ffreestanding", "-nostdlib", "-static-pie", "-fPIE", "-Wl,-z,noexecstack,-z,separate-code"),
    # It runs between any two of the program's instructions, and before there is a canary.
    *("-mgeneral-regs-only", "-fno-stack-protector", "-fcf-protection=none", "-U_FORTIFY_SOURCE"),
    # Its memcpy must not become a call to itself.
    *("-fno-tree-loop-distribute-patterns", "-fno-strict-aliasing", "-fasynchronous-unwind-tables"),
]


def build_shuffler() -> Path:
    """The launcher. It finds the runtime beside itself."""
    return _build_in(cache_dir())


@functools.cache
def _build_in(_cache: Path) -> Path:
    """Every shuffled command asks for it, and an entry stays until this process ends."""

    def fill(folder: Path) -> None:
        with open_crate("shuffler") as crate, progress.task("Building the shuffler", seconds=30):
            cargo(crate, "build", failure="The launcher in shuffler/ does not compile.")
            shutil.copy(crate / PRODUCTS / LAUNCHER, folder)
            sources = sorted((crate / "runtime").glob("*.[cS]"))
            tools().run(
                ["gcc", *_RUNTIME_FLAGS, "-o", folder / f"{LAUNCHER}-runtime", *sources],
                failure="The runtime in shuffler/ does not compile.",
            )

    key = cache.digest(crate_key("shuffler"), *_RUNTIME_FLAGS)
    return cache.entry("shufflers", key, fill, keep=4) / LAUNCHER
