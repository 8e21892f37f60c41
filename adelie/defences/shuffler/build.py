# SPDX-License-Identifier: GPL-2.0-only
"""The launcher and the runtime in shuffler/."""

import functools
import shutil
from pathlib import Path

from adelie.build.crate import PRODUCTS, cargo, crate_key, open_crate
from adelie.core import cache, progress
from adelie.core.paths import cache_dir

LAUNCHER = "adelie-shuffle"


def build_shuffler() -> Path:
    """The launcher. It finds the runtime beside itself."""
    return _build_in(cache_dir())


@functools.cache
def _build_in(_cache: Path) -> Path:
    """Every shuffled command asks for it, and an entry stays until this process ends."""

    def fill(folder: Path) -> None:
        with open_crate("shuffler") as crate, progress.task("Building the shuffler", seconds=30):
            cargo(crate, "build", failure="The crate in shuffler/ does not compile.")
            for name in (LAUNCHER, f"{LAUNCHER}-runtime"):
                shutil.copy(crate / PRODUCTS / name, folder)

    return cache.entry("shufflers", crate_key("shuffler"), fill, keep=4) / LAUNCHER
