# SPDX-License-Identifier: GPL-2.0-only
"""Keep a patched tree in step with the patches and the overlay, touching as little as possible.

The patched tree starts as hard links to the pristine one. The series is applied to scratch
copies of the files that it names, and only files whose content differs are written back, so
make rebuilds what an edit really changed and a patch that fails changes nothing.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from adelie.build.files import File, snapshot
from adelie.core import cache
from adelie.core.errors import AdelieError
from adelie.tools import tools

_FILE_HEADER = re.compile(
    rb"^(?:(?:---|\+\+\+) [^/\s]+/([^\t\r\n]+)"
    rb"|diff --git a/(\S+) b/\S+"
    rb"|(?:rename|copy) (?:from|to) ([^\r\n]+))",
    re.MULTILINE,
)


def named_files(patch: bytes) -> set[str]:
    """Every path inside the tree that `patch -p1` might read or write."""
    names = (os.fsdecode(b"".join(groups)) for groups in _FILE_HEADER.findall(patch))
    paths = map(PurePosixPath, names)
    return {str(path) for path in paths if not path.is_absolute() and ".." not in path.parts}


def _read(path: Path) -> File | None:
    return File.read(path) if os.path.isfile(path) else None  # noqa: PTH113 (never raises)


def apply_series(pristine: Path, series: Mapping[str, File]) -> dict[str, File | None]:
    """What the patches, in their order, make of each file. None for one that they delete."""
    with cache.scratch() as scratch:
        work = scratch / "tree"
        work.mkdir()
        copied: dict[str, File | None] = {}
        for name in {name for patch in series.values() for name in named_files(patch.content)}:
            if original := _read(pristine / name):
                original.write(work / name)
                copied[name] = None
        for name, patch in series.items():
            patch.write(scratch / "next.patch")
            options = ["--fuzz=0", "--force", "--no-backup-if-mismatch", "--reject-file=-"]
            tools().run(
                ["patch", "-p1", *options, "--input", scratch / "next.patch"],
                cwd=work,
                failure=f"The patch kernel-src/patches/{name} does not apply.",
                next_step="Refresh it against this source, or set KERNEL_SOURCE in config.py to "
                "a release that it fits. The build tree is as it was.",
            )
        return copied | snapshot(work, ignore=())


def sync_tree(
    pristine: Path, tree: Path, series: Mapping[str, File], overlay: Mapping[str, File]
) -> dict[str, File | None]:
    """Make `tree` the pristine source plus the series and the overlay. Return what changed."""
    wanted = apply_series(pristine, series)
    if both := sorted(wanted.keys() & overlay.keys()):
        raise AdelieError(
            f"{both[0]} is both changed by a patch and replaced by the overlay.",
            "Keep one: patches are for the kernel's files, and the overlay is for new ones.",
        )
    wanted |= overlay

    # The manifest lists every file that may differ from the pristine one. It grows before the
    # first write and shrinks after the last, so it is true wherever we are interrupted.
    manifest = tree.with_suffix(".json")
    if not manifest.exists() or not tree.exists():
        manifest.unlink(missing_ok=True)
        cache.remove(tree)
        tools().run(
            ["cp", "--archive", "--link", pristine, tree],
            failure="Cannot make a linked copy of the kernel source.",
            next_step="Set ADELIE_CACHE to a folder on a file system that has hard links.",
        )
    suspect = set(json.loads(cache.read_stamp(manifest) or "[]")) | wanted.keys()
    cache.write_atomically(manifest, json.dumps(sorted(suspect)).encode())

    changed = {}
    for name in sorted(suspect):
        file = wanted[name] if name in wanted else _read(pristine / name)
        if file != _read(tree / name):
            changed[name] = file
            if file:
                file.write(tree / name)
            else:
                (tree / name).unlink()
    cache.write_atomically(manifest, json.dumps(sorted(wanted)).encode())
    return changed
