# SPDX-License-Identifier: GPL-2.0-only
"""The loader in monitor/, and the table with which it shuffles a kernel's functions."""

import shutil
from pathlib import Path

from adelie.build.crate import PRODUCTS, cargo, crate_key, open_crate
from adelie.build.kernel import Kernel
from adelie.core import cache, process, progress

PROGRAM = "adelie-monitor"


def build_monitor() -> Path:
    def fill(folder: Path) -> None:
        with open_crate("monitor") as crate, progress.task("Building the monitor", seconds=60):
            cargo(crate, "build", failure="The loader in monitor/ does not compile.")
            shutil.copy(crate / PRODUCTS / PROGRAM, folder)

    return cache.entry("monitors", crate_key("monitor"), fill, keep=2) / PROGRAM


def build_shuffle_table(kernel: Kernel) -> Path:
    program, name = build_monitor(), "vmlinux.shuffle"

    def fill(folder: Path) -> None:
        inputs = (kernel.folder / "vmlinux.unstripped", kernel.folder / "vmlinux.map")
        process.run(
            [program, "plan", *inputs, "--out", folder / name],
            failure=f"The functions of the {kernel.recipe.name} kernel cannot be shuffled.",
            next_step="Undo what EXTRA_KCONFIG changes, or see docs/monitor.md for the limits.",
        )

    key = cache.digest(str(program), (kernel.folder / "vmlinux").stat().st_mtime_ns.to_bytes(16))
    return cache.entry(f"shuffle-tables/{kernel.recipe.name}", key, fill, keep=2) / name
