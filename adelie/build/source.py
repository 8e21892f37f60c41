# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's source: find it, and unpack it into the cache once."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir

SERIES = "6.12"
DEBIAN_TARBALL = Path(f"/usr/src/linux-source-{SERIES}.tar.xz")
UNPACKED_BYTES = 2 * cache.GIB

_NAME_ANOTHER = f"Set KERNEL_SOURCE in config.py to a Linux {SERIES}.y tree or tarball."


def source_home(chosen: Path | None) -> Path:
    """Holds the pristine tree and all that is built from it. A new release empties it."""
    return cache_dir() / "trees" / cache.digest(os.path.realpath(chosen or DEBIAN_TARBALL))


@dataclass(frozen=True)
class Source:
    origin: Path
    """A tarball or a tree. It is only ever read."""
    fingerprint: str

    @property
    def home(self) -> Path:
        return source_home(self.origin)

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """The pristine tree. Nobody replaces `home` until the block ends."""
        name, stamp = f"source-{self.home.name}", self.home / "fingerprint"
        while True:
            with cache.lock(name, "unpacking the source", shared=True):
                if cache.read_stamp(stamp) == self.fingerprint:
                    yield self.home / "pristine"
                    return
            # Of those who find it missing, only the first may wait for the readers to leave:
            # the next ones would wait for the whole of the first one's build.
            with cache.lock(f"{name}-queue", "unpacking the source"):
                if cache.read_stamp(stamp) != self.fingerprint:
                    with cache.lock(name, "building from an older source"):
                        stamp.unlink(missing_ok=True)
                        self._unpack()
                        cache.write_atomically(stamp, self.fingerprint.encode())

    def _unpack(self) -> None:
        cache.remove(self.home)
        cache.require_space(UNPACKED_BYTES, "the kernel source")
        tree = self.home / "pristine"
        tree.mkdir(parents=True)
        command: list[str | Path]
        if self.origin.is_dir():
            parts = [path for path in self.origin.iterdir() if path.name != ".git"]
            command = ["cp", "-R", "--preserve=timestamps", "--reflink=auto", *parts, tree]
        else:
            command = ["tar", "-xf", self.origin, "-C", tree, "--strip-components=1"]
            command += ["--no-same-owner", "--force-local"]
        with progress.task("Unpacking the kernel source", seconds=25):
            process.run(
                command,
                env={"XZ_OPT": "-T0"},
                failure=f"Cannot unpack {self.origin}.",
                next_step=f"Fetch it again if it is damaged. {_NAME_ANOTHER}",
            )
        _check_series(tree, self.origin)


def version_of(tree: Path) -> str | None:
    """Such as '6.12.57'. None if this is not a kernel tree."""
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    found = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)\nSUBLEVEL = (\d+)", text, re.MULTILINE)
    return ".".join(found.groups()) if found else None


def _check_series(tree: Path, origin: Path) -> None:
    version = version_of(tree)
    if version is None:
        raise AdelieError(f"{origin} is not the source of a Linux kernel.", _NAME_ANOTHER)
    if not version.startswith(f"{SERIES}."):
        raise AdelieError(f"{origin} is Linux {version}, not {SERIES}.y.", _NAME_ANOTHER)


def _identity(path: Path) -> str:
    status = path.lstat()
    return f"{path} {status.st_size} {status.st_mtime_ns}"


def _tree_fingerprint(tree: Path) -> str:
    identities = []
    for folder, folders, files in os.walk(tree):
        folders[:] = sorted(name for name in folders if name != ".git")
        identities += [_identity(Path(folder, name)) for name in sorted(files)]
    return cache.digest(*identities)


def find_source(chosen: Path | None) -> Source:
    """The source that KERNEL_SOURCE names, or else Debian's."""
    origin = Path(os.path.realpath(chosen or DEBIAN_TARBALL))
    if origin.is_file():
        return Source(origin, cache.digest(_identity(origin)))
    if not origin.is_dir():
        if chosen:
            raise AdelieError(f"KERNEL_SOURCE names {origin}, which does not exist.", _NAME_ANOTHER)
        raise AdelieError(
            f"There is no kernel source at {origin}.",
            f"Run `make setup` to install Debian's linux-source-{SERIES}, or set KERNEL_SOURCE.",
        )
    _check_series(origin, origin)
    if (origin / ".config").exists() or (origin / "include/config").exists():
        raise AdelieError(
            f"{origin} has been configured or built in place, so kbuild will not build from it.",
            "Save its .config and run `make mrproper` there, or name a clean tree.",
        )
    return Source(origin, _tree_fingerprint(origin))
