# SPDX-License-Identifier: GPL-2.0-only
"""The cache that all runs of one user share: locks, finished entries and scratch folders.

Locks are flock(2) locks, so a run that is killed never leaves one behind.
"""

import fcntl
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from adelie.core import process
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir
from adelie.core.progress import note

MIB = 1 << 20
GIB = 1 << 30

_IN_USE = ".in-use"
_pinned: set[Path] = set()
_pinned_lock = threading.Lock()
_held: list[Path] = []
"""The locks that our own threads have. Waiting for those is no news."""


def digest(*parts: str | bytes) -> str:
    """A short name for a sequence of inputs."""
    state = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        state.update(len(data).to_bytes(8, "big") + data)
    return state.hexdigest()[:16]


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Replace a file in one step. Other hard links to the old file keep the old content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_stamp(path: Path) -> str | None:
    return path.read_text() if path.exists() else None


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def require_space(needed: float, purpose: str) -> None:
    """Refuse work that would fill the disk, before it starts."""
    free = shutil.disk_usage(cache_dir()).free
    if free < needed:
        raise AdelieError(
            f"Too little disk for {purpose}: it needs {needed / GIB:.1f} GiB, "
            f"and {cache_dir()} has {free / GIB:.1f} GiB free.",
            "Free some space, or set ADELIE_CACHE to a folder on a larger disk.",
        )


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def lock(name: str, doing: str, *, shared: bool = False) -> Iterator[None]:
    """Hold a named lock, queueing with a message if another run is `doing` the same thing."""
    folder = cache_dir() / "locks"
    folder.mkdir(exist_ok=True)
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with (folder / name).open("a") as file:
        attempts = 0
        while not _try_lock(file.fileno(), kind):
            attempts += 1
            if attempts == 5 and folder / name not in _held:
                note(f"Waiting for another run that is {doing} ...")
            process.pause(0.1)
        _held.append(folder / name)
        try:
            with process.bequeath(file.fileno()):
                yield
        finally:
            _held.remove(folder / name)


def _pin(folder: Path) -> None:
    """Keep other runs from pruning a folder for as long as this process lives."""
    with _pinned_lock:
        if folder not in _pinned:
            fcntl.flock(os.open(folder / _IN_USE, os.O_RDONLY | os.O_CREAT, 0o644), fcntl.LOCK_SH)
            _pinned.add(folder)
    os.utime(folder)


def _prune(shelf: Path, keep: int) -> None:
    """Delete all but the `keep` most recently used folders, except those in use."""
    folders = sorted(shelf.iterdir(), key=lambda folder: folder.stat().st_mtime, reverse=True)
    for folder in folders[keep:]:
        with (folder / _IN_USE).open("a") as marker:
            if _try_lock(marker.fileno(), fcntl.LOCK_EX):
                # Move it away first: half an entry must never pass for a whole one.
                doomed = folder.rename(cache_dir() / "scratch" / f"old-{os.urandom(8).hex()}")
                shutil.rmtree(doomed)


@contextmanager
def _shelf(name: str) -> Iterator[Path]:
    """A folder of entries, with the right to add to it, pin and prune."""
    with lock("shelves", "tidying the cache"):
        shelf = cache_dir() / name
        shelf.mkdir(parents=True, exist_ok=True)
        yield shelf


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder in the cache. Those that killed runs left behind are swept first."""
    with _shelf("scratch") as shelf:
        _prune(shelf, keep=0)
        folder = Path(tempfile.mkdtemp(dir=shelf))
        marker = (folder / _IN_USE).open("a")
        fcntl.flock(marker, fcntl.LOCK_SH)
    try:
        yield folder
    finally:
        with marker, _shelf("scratch"):
            shutil.rmtree(folder, ignore_errors=True)


def entry(shelf_name: str, key: str, fill: Callable[[Path], None], *, keep: int) -> Path:
    """The finished folder for `key`, which `fill` writes if there is none yet.

    An entry appears whole or not at all, never changes, and stays until this process ends.
    """

    def find() -> Path | None:
        with _shelf(shelf_name) as shelf:
            if not (shelf / key).is_dir():
                return None
            _pin(shelf / key)
            return shelf / key

    if found := find():
        return found
    with lock(shelf_name.replace("/", "-"), f"building {shelf_name}"):
        if found := find():
            return found
        with scratch() as work:
            draft = work / key
            draft.mkdir()
            fill(draft)
            with _shelf(shelf_name) as shelf:
                _pin(draft.rename(shelf / key))
                _prune(shelf, keep)
                return shelf / key
