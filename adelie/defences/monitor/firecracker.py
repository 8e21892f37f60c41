# SPDX-License-Identifier: GPL-2.0-only
"""Build a copy of the user's Firecracker tree with the monitor in it."""

import os
import shutil
from pathlib import Path

from adelie.build.crate import open_crate
from adelie.core import cache, output, process, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir
from adelie.tools import tools

SANDBOXED_TARGET = "x86_64-unknown-linux-musl"
"""Firecracker has seccomp filters for no other."""
_WRITTEN_FOR = "81b38b9d"
_PATCH = "firecracker/0001-x86_64-Randomize-a-kernel-that-carries-its-relocations.patch"


def _copy(source: Path, copy: Path, *left_out: str) -> None:
    """With the files' times, so that cargo compiles only what has changed."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(
        source,
        copy,
        symlinks=True,
        ignore=lambda folder, _: left_out if Path(folder) == source else (),
    )


def patched_copy(tree: Path, folder: Path) -> Path:
    """Made in `folder`, with the crate beside it."""
    if not (tree / "src/vmm/src/builder.rs").is_file():
        raise AdelieError(
            f"{tree} is not a Firecracker tree.", "Name the top folder of a clone of Firecracker."
        )
    copy, crate = folder / "firecracker", folder / "adelie-monitor"
    with open_crate("monitor") as ours:
        _copy(ours, crate, "target")
    _copy(tree, copy, ".git", "build")
    tools().run(
        ["patch", "--strip=1", "--forward", "--batch", "--fuzz=0", "--input", crate / _PATCH],
        cwd=copy,
        failure=f"The monitor's patch does not fit {tree}.",
        next_step=f"Check out Firecracker's commit {_WRITTEN_FOR}, with no changes, and try again.",
    )
    return copy


def build_firecracker(tree: Path, out: Path, target: str = SANDBOXED_TARGET) -> None:
    """With the host's cargo, so that rustup picks the compiler that the tree's filters suit."""
    if out.is_dir():
        out /= "firecracker"
    folder = cache_dir() / "crates/firecracker"
    with cache.lock("crate-firecracker", "building Firecracker"):
        copy = patched_copy(tree, folder)
        if not (cargo := shutil.which("cargo")):
            raise AdelieError(
                "There is no cargo on PATH.", "Install rustup, and what docs/firecracker.md lists."
            )
        options = ["--release", "--package=firecracker", f"--target={target}"]
        with progress.task("Building Firecracker", seconds=400):
            process.run(
                [cargo, "build", *options, "--target-dir", folder / "target"],
                cwd=copy,
                env=os.environ,
                failure="Firecracker does not compile.",
                next_step="Fix the error above. docs/firecracker.md lists what the build needs.",
            )
        with output.replacing(out.parent) as drafts:
            shutil.copy(folder / "target" / target / "release/firecracker", drafts / out.name)
