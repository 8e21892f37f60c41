# SPDX-License-Identifier: GPL-2.0-only
"""Run cargo on a crate that is one of the data folders."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adelie.build import files
from adelie.build.files import File
from adelie.core import cache, inputs
from adelie.core.paths import archived, cache_dir, data_dir
from adelie.core.text import read_toml
from adelie.tools import tools
from adelie.tools.packages import package_set

CRATES = ("monitor", "shuffler")
_TARGET = "x86_64-unknown-linux-gnu"
PRODUCTS = f"target/{_TARGET}/release"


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


def crate_key(name: str) -> str:
    """Of all that the crate's programs are made from."""
    locked = read_toml(data_dir(name) / "Cargo.lock")["package"]
    inputs.rest_on(
        inputs.Input("rust", each["name"], each["version"], each["checksum"])
        for each in locked
        if "checksum" in each
    )
    toolchain = (package_set(part).key for part in ("build", "rust"))
    return cache.digest(files.digest(crate_sources(name)), *toolchain)


def run_cargo(crate: Path, command: str, *arguments: str | Path, failure: str) -> None:
    """It keeps the user's proxy and registry settings, and takes the tree's compiler."""
    rust = tools("rust")
    ours = {
        "PATH": os.pathsep.join([rust.path, tools().path]),
        "RUSTC": rust.program("rustc"),
        # What is built outlives the tree, and may be copied to another host.
        "CARGO_ENCODED_RUSTFLAGS": "-Ctarget-feature=+crt-static",
    }
    # cargo itself would prefer the clippy and rustfmt that rustup has installed.
    program = f"cargo-{command}" if command in ("clippy", "fmt") else "cargo"
    rust.run(
        [program, command, *arguments],
        cwd=crate,
        env=os.environ | ours,
        failure=failure,
        next_step="Fix the error above. The first build fetches crates, and needs the network.",
    )


def cargo(crate: Path, command: str, *arguments: str, failure: str) -> None:
    options = ["--locked", "--release", f"--target={_TARGET}", "--target-dir=target"]
    if archived("rust").is_dir():
        options += [
            '--config=source.crates-io.replace-with="archive"',
            f"--config=source.archive.directory={json.dumps(str(archived('rust')))}",
        ]
    run_cargo(crate, command, *options, *arguments, failure=failure)
