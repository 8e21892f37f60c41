# SPDX-License-Identifier: GPL-2.0-only
"""Snapshots of small folders, so that an edit during a build cannot end up half in it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from adelie.core import cache
from adelie.core.errors import AdelieError

MAX_FILES = 20_000
MAX_BYTES = 256 << 20

LITTER = (".git", ".venv", "__pycache__", "*~", ".*.sw?", ".#*", "*.orig", "*.rej")


@dataclass(frozen=True)
class File:
    content: bytes
    executable: bool = False

    @classmethod
    def read(cls, path: Path) -> "File":
        return cls(path.read_bytes(), bool(path.stat().st_mode & 0o100))

    def write(self, path: Path) -> None:
        cache.write_atomically(path, self.content, 0o755 if self.executable else 0o644)


def _walk(root: Path, ignore: Sequence[str]) -> Iterator[Path]:
    def wanted(names: list[str]) -> list[str]:
        return sorted(name for name in names if not any(fnmatch(name, glob) for glob in ignore))

    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = wanted(folders)
        yield from (path for name in wanted(names) if (path := Path(folder, name)).is_file())


def snapshot(
    root: Path, ignore: Sequence[str] = LITTER, keep: Callable[[Path], bool] = bool
) -> dict[str, File]:
    """The files under `root` by relative path, with links followed. Empty if it is absent."""
    paths, size = [], 0
    for path in filter(keep, _walk(root, ignore)):
        paths.append(path)
        size += path.stat().st_size
        if len(paths) > MAX_FILES or size > MAX_BYTES:
            raise AdelieError(
                f"{root} holds more than {MAX_FILES} files or {MAX_BYTES >> 20} MiB.",
                "Move what the build does not need out of that folder.",
            )
    return {str(path.relative_to(root)): File.read(path) for path in paths}


def digest(files: Mapping[str, File]) -> str:
    return cache.digest(
        *(
            cache.digest(name, file.content, str(file.executable))
            for name, file in sorted(files.items())
        )
    )
