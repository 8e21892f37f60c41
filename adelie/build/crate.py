# SPDX-License-Identifier: GPL-2.0-only
"""Run cargo on a crate that is one of the data folders."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adelie.build import files
from adelie.build.files import File
from adelie.core import cache, process
from adelie.core.paths import cache_dir, data_dir


def crate_sources(name: str) -> dict[str, File]:
    return files.snapshot(data_dir(name), (*files.LITTER, "target"))


@contextmanager
def open_crate(name: str) -> Iterator[Path]:
    """A copy of the crate for cargo to work in. It lasts, so that builds are incremental."""
    folder = cache_dir() / "crates" / name
    with cache.lock(f"crate-{name}", f"building the {name}"):
        wanted, present = crate_sources(name), files.snapshot(folder, ["target"])
        for path in present.keys() - wanted.keys():
            (folder / path).unlink()
        for path, file in wanted.items():
            if present.get(path) != file:
                file.write(folder / path)
        yield folder


def cargo(crate: Path, command: str, *arguments: str, failure: str) -> None:
    process.run(
        ["cargo", command, "--locked", "--release", "--target-dir", "target", *arguments],
        cwd=crate,
        failure=failure,
        next_step="Fix the error above. The first build fetches crates, and needs the network.",
    )
