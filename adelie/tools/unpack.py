# SPDX-License-Identifier: GPL-2.0-only
"""The files of Debian packages, written into a folder. No script of theirs runs."""

import os
import re
import shutil
import tarfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from debian.debfile import DebFile

from adelie.core import process
from adelie.core.errors import AdelieError

_MERGED = ("bin", "lib", "lib64", "sbin")
_UNWANTED = re.compile(r"usr/share/(info|locale|man|doc(?!(/[^/]+(/copyright)?)?$))/")


def _write(root: Path, archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if member.isdir():
        path.mkdir(exist_ok=True)
        if not path.is_symlink():
            path.chmod(member.mode | 0o700)
    elif member.issym():
        # An absolute link would lead out, to the host's own files.
        target = Path(member.linkname)
        if target.is_absolute():
            target = Path(os.path.relpath(root / target.relative_to("/"), path.parent))
        path.symlink_to(target)
    elif member.islnk():
        path.hardlink_to(_place(root, member.linkname))
    elif content := archive.extractfile(member):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(member.mode)
        os.utime(path, (member.mtime, member.mtime))


def _place(root: Path, name: str) -> Path:
    path = Path(os.path.normpath(root / name))
    folder = path.parent.resolve()
    if not folder.is_relative_to(root):
        raise AdelieError(f"A package has a file outside its root: {name}.", "Leave it out.")
    return folder / path.name


def _unpack_one(root: Path, package: Path) -> None:
    with DebFile(package) as deb:
        archive = deb.data.tgz()
        for member in archive:
            name = os.path.normpath(member.name)
            if name == "." or _UNWANTED.match(name):
                continue
            path = _place(root, name)
            try:
                _write(root, archive, member, path)
            except FileExistsError:
                # dpkg would let one of the two divert or replace the other's.
                if not (member.issym() and path.is_dir()):
                    raise AdelieError(
                        f"Both {package.name} and another package have /{name}.",
                        "Leave one of them out of vms/packages.toml.",
                    ) from None


def unpack(packages: Sequence[Path], root: Path) -> None:
    """Without manuals and translations. `root` must be empty, and must lie in a private folder:
    what Debian makes set-user-ID is so here too."""
    root = root.resolve()
    for name in _MERGED:
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    largest_first = sorted(packages, key=lambda package: -package.stat().st_size)
    list(process.in_threads(partial(_unpack_one, root), largest_first, process.cores()))
