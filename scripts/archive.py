# SPDX-License-Identifier: GPL-2.0-only
"""Pack the last commit for deposit, in dist/: archive.py [--packages].

The same commit and packages always give the same archive.
"""

import gzip
import hashlib
import os
import re
import shutil
import sys
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from adelie.build.crate import CRATES, run_cargo
from adelie.core import cache, output, process, progress
from adelie.core.errors import AdelieError
from adelie.core.text import read_toml
from adelie.tools.download import get_checked
from adelie.tools.packages import package_set, wanted_sets

PYTHONS = (11, 12, 13, 14)
"""The minor versions that get wheels."""


def _suits(tag: Tag, minor: int) -> bool:
    if not re.fullmatch(r"any|manylinux\w+_x86_64", tag.platform):
        return False
    if tag.abi == "abi3":
        return int(tag.interpreter.removeprefix("cp3")) <= minor
    return tag.abi == f"cp3{minor}" or (tag.abi == "none" and tag.interpreter == "py3")


def python_files(lock: dict[str, Any]) -> Iterator[dict[str, str]]:
    """Of each locked package, the wheels for x86-64 Linux, or else its source."""
    for package in lock["package"]:
        wheels = [
            wheel
            for wheel in package.get("wheels", [])
            for tags in [parse_wheel_filename(wheel["url"].rpartition("/")[2])[3]]
            if any(_suits(tag, minor) for tag in tags for minor in PYTHONS)
        ]
        yield from wheels or filter(None, [package.get("sdist")])


def _save(folder: Path, file: dict[str, str]) -> None:
    content = get_checked(file["url"], file["hash"].removeprefix("sha256:"))
    (folder / file["url"].rpartition("/")[2]).write_bytes(content)


def _gather(folder: Path) -> None:
    for name in wanted_sets():
        package_set(name).export(folder / "debian")

    (python := folder / "python").mkdir()
    files = list(python_files(read_toml(Path("uv.lock"))))
    with progress.task("Fetching Python's packages", len(files)) as task:
        for _ in process.in_threads(partial(_save, python), files, 4):
            task.advance()
    (python / "versions").write_text("".join(f"3.{minor}\n" for minor in PYTHONS))
    export = ["export", "--quiet", "--frozen", "--no-header", "--no-emit-project", "--output-file"]
    process.run(
        [sys.executable, "-m", "uv", *export, python / "requirements.txt"],
        failure="uv cannot list the locked packages.",
        next_step="Run `.venv/bin/uv lock`, and commit the result.",
    )

    others = [f"--sync=../{name}/Cargo.toml" for name in CRATES[1:]]
    vendor = ["--locked", "--respect-source-config", *others, str(folder / "rust")]
    run_cargo(Path(CRATES[0]), "vendor", *vendor, failure="Cannot fetch the crates.")


def _plain(time: float, member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", time
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def _last_commit() -> str:
    commit = Path(".git").exists() and process.output("git", "rev-parse", "--short=12", "HEAD")
    if not commit:
        raise AdelieError("This is not a git checkout.", "Run this in a clone.")
    if process.output("git", "status", "--porcelain", "--untracked-files=no"):
        raise AdelieError(
            "Some files differ from the last commit, and the archive would lack those changes.",
            "Commit them, or put them aside with git stash.",
        )
    return commit


def pack(with_packages: bool) -> list[Path]:
    name = f"adelie-lts-{read_toml(Path('pyproject.toml'))['project']['version']}-{_last_commit()}"
    packed = f"{name}{'-packages' * with_packages}.tar.gz"
    with cache.scratch() as work, output.replacing(Path("dist")) as drafts:
        process.run(
            ["git", "archive", f"--prefix={name}/", f"--output={work / 'all.tar'}", "HEAD"],
            failure="git cannot archive the last commit.",
            next_step="Fix the error above and run the command again.",
        )
        if with_packages:
            _gather(work / "packages")
            with tarfile.open(work / "all.tar", "a") as tar:
                plain = partial(_plain, tar.getmembers()[0].mtime)
                tar.add(work / "packages", f"{name}/packages", filter=plain)
        # The packages are compressed already.
        level = 1 if with_packages else 9
        with (
            (work / "all.tar").open("rb") as source,
            gzip.GzipFile(drafts / packed, "wb", level, mtime=0) as target,
        ):
            shutil.copyfileobj(source, target)
        with (drafts / packed).open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        (drafts / f"{packed}.sha256").write_text(f"{checksum}  {packed}\n")
    return [Path("dist", packed), Path("dist", f"{packed}.sha256")]


def main() -> None:
    if sys.argv[1:] not in ([], ["--packages"]):
        sys.exit(__doc__)
    os.chdir(Path(__file__).resolve().parent.parent)
    try:
        print(*pack(bool(sys.argv[1:])), sep="\n")
    except (AdelieError, OSError) as error:
        sys.exit(f"archive: {error}")


if __name__ == "__main__":
    main()
