# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's source: find it, and unpack it into the cache once."""

import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from adelie.core import cache, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir
from adelie.tools import tools
from adelie.tools.packages import PackageSet, current_set, package_set
from adelie.tools.unpack import unpack

SERIES = "6.12"
UNPACKED_BYTES = 2 * cache.GIB

_NAME_ANOTHER = f"Set KERNEL_SOURCE in config.py to a Linux {SERIES}.y tree or tarball."


def source_home(chosen: Path | None) -> Path:
    """Holds the pristine tree and all that is built from it. A new release empties it."""
    return cache_dir() / "trees" / (cache.digest(os.path.realpath(chosen)) if chosen else "debian")


@dataclass(frozen=True)
class Source:
    chosen: Path | None
    fingerprint: str
    newer: PackageSet | None = None
    """Debian's packages, if they are not the pinned ones."""

    def debian_files(self) -> Path:
        return _unpacked("linux-current", self.newer) if self.newer else debian_files()

    @property
    def origin(self) -> Path:
        """A tarball or a tree, fetched first if it is Debian's. It is only ever read."""
        return self.chosen or self.debian_files() / f"linux-source-{SERIES}.tar.xz"

    @property
    def home(self) -> Path:
        home = source_home(self.chosen)
        return home.with_name("debian-current") if self.newer else home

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
        origin, unpacker = self.origin, tools()
        cache.remove(self.home)
        cache.require_space(UNPACKED_BYTES, "the kernel source")
        tree = self.home / "pristine"
        tree.mkdir(parents=True)
        command: list[str | Path]
        if origin.is_dir():
            parts = [path for path in origin.iterdir() if path.name != ".git"]
            command = ["cp", "-R", "--preserve=timestamps", "--reflink=auto", *parts, tree]
        else:
            command = ["tar", "-xf", origin, "-C", tree, "--strip-components=1"]
            command += ["--no-same-owner", "--force-local"]
        with progress.task("Unpacking the kernel source", seconds=25):
            unpacker.run(
                command,
                env={"XZ_OPT": "-T0"},
                failure=f"Cannot unpack {origin}.",
                next_step=f"Fetch it again if it is damaged. {_NAME_ANOTHER}",
            )
        _check_series(version_of(tree), origin)


def version_of(tree: Path) -> str | None:
    """Such as '6.12.57'. None if this is not a kernel tree."""
    makefile = tree / "Makefile"
    return _version_in(makefile.read_text(errors="replace") if makefile.is_file() else "")


def _version_in(text: str) -> str | None:
    found = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)\nSUBLEVEL = (\d+)", text, re.MULTILINE)
    return ".".join(found.groups()) if found else None


def _check_series(version: str | None, origin: Path) -> None:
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


def _check_tarball(origin: Path) -> None:
    """The Makefile comes early. What tarfile cannot read is judged when tar has unpacked it."""
    with suppress(tarfile.TarError), tarfile.open(origin, "r|*") as archive:
        for member in archive:
            if member.name.split("/")[1:] == ["Makefile"] and (file := archive.extractfile(member)):
                _check_series(_version_in(file.read().decode(errors="replace")), origin)
                return


def _unpacked(shelf: str, packages: PackageSet) -> Path:
    root = cache.entry(shelf, packages.key, lambda to: unpack(packages.files(), to), keep=1)
    return root / "usr/src"


def debian_files() -> Path:
    """What Debian's packages of the source and of its configurations put in /usr/src."""
    return _unpacked("linux", package_set("linux"))


def current_source() -> Source:
    """Debian's, with today's fixes. The pin stays, and so does all that was built from it."""
    packages = current_set("linux")
    pinned = packages.key == package_set("linux").key
    return Source(None, packages.key, None if pinned else packages)


def find_source(chosen: Path | None) -> Source:
    """The source that KERNEL_SOURCE names, or else Debian's."""
    if not chosen:
        return Source(None, package_set("linux").key)
    origin = Path(os.path.realpath(chosen))
    if origin.is_file():
        fingerprint = cache.digest(_identity(origin))
        if cache.read_stamp(source_home(origin) / "fingerprint") != fingerprint:
            _check_tarball(origin)
        return Source(origin, fingerprint)
    if not origin.is_dir():
        raise AdelieError(f"KERNEL_SOURCE names {origin}, which does not exist.", _NAME_ANOTHER)
    _check_series(version_of(origin), origin)
    if (origin / ".config").exists() or (origin / "include/config").exists():
        raise AdelieError(
            f"{origin} has been configured or built in place, so kbuild will not build from it.",
            "Save its .config and run `make mrproper` there, or name a clean tree.",
        )
    return Source(origin, _tree_fingerprint(origin))
