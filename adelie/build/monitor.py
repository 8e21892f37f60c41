# SPDX-License-Identifier: GPL-2.0-only
"""The loader in monitor/, and the table with which it shuffles a kernel's functions."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adelie import cache, process, progress
from adelie.build import files
from adelie.build.files import File
from adelie.build.kernel import Kernel
from adelie.paths import cache_dir, data_dir

PROGRAM = "adelie-monitor"


def _sources() -> dict[str, File]:
    return files.snapshot(data_dir("monitor"), (*files.LITTER, "target"))


@contextmanager
def open_crate() -> Iterator[Path]:
    """A copy of the crate for cargo to work in. It lasts, so that builds are incremental."""
    folder = cache_dir() / "crates/monitor"
    with cache.lock("crate-monitor", "building the monitor"):
        wanted, present = _sources(), files.snapshot(folder, ["target"])
        for name in present.keys() - wanted.keys():
            (folder / name).unlink()
        for name, file in wanted.items():
            if present.get(name) != file:
                file.write(folder / name)
        yield folder


def cargo(crate: Path, command: str, *arguments: str, failure: str) -> None:
    process.run(
        ["cargo", command, "--locked", "--release", "--target-dir", "target", *arguments],
        cwd=crate,
        failure=failure,
        next_step="Fix the error above. The first build fetches crates, and needs the network.",
    )


def build_monitor() -> Path:
    def fill(folder: Path) -> None:
        with open_crate() as crate, progress.task("Building the monitor", seconds=60):
            cargo(crate, "build", failure="The loader in monitor/ does not compile.")
            shutil.copy(crate / "target/release" / PROGRAM, folder)

    return cache.entry("monitors", files.digest(_sources()), fill, keep=2) / PROGRAM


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
