# SPDX-License-Identifier: GPL-2.0-only
"""Make unpacked packages run from where they lie, with nothing of the host's /usr.

Each program is told to use the tree's own dynamic linker and libraries, and each script the tree's
own interpreter. So the tree needs no root, namespace or mount.
"""

import re
import stat
from collections.abc import Mapping
from pathlib import Path

from adelie.core import cache
from adelie.tools.linkage import relink

PROGRAM_FOLDERS = ("commands", "usr/bin", "usr/sbin")

_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_LINKER = f"{_LIBRARIES}/ld-linux-x86-64.so.2"
_SHEBANG = re.compile(rb"#! ?(?:/usr)?/s?bin/(\S+)")
# What GCC links dynamically, such as the helpers of a kernel's build, runs on the tree's C library.
_SPECS = """\
*link:
+ %{{!static:%{{!static-pie:%{{!shared:%{{!r:%{{!nostdlib:-dynamic-linker {linker} \
--disable-new-dtags -rpath {libraries}}}}}}}}}}}

"""


def _write_commands(draft: Path, home: Path, commands: Mapping[str, str]) -> None:
    for name, line in commands.items():
        words = line.replace("$ROOT", str(home)).split()
        start = next(place for place, word in enumerate(words) if "=" not in word)
        run = [*words[:start], "exec", str(home / words[start]), *words[start + 1 :], '"$@"']
        script = f"#!/bin/sh\n{' '.join(run)}\n"
        cache.write_atomically(draft / PROGRAM_FOLDERS[0] / name, script.encode(), 0o755)


def _rewrite_shebang(path: Path, mode: int, draft: Path, home: Path) -> None:
    content = path.read_bytes()
    if line := _SHEBANG.match(content):
        places = (Path(folder, line[1].decode()) for folder in PROGRAM_FOLDERS)
        if found := next((place for place in places if (draft / place).exists()), None):
            cache.write_atomically(path, b"#!" + bytes(home / found) + content[line.end() :], mode)


def relocate(draft: Path, home: Path, commands: Mapping[str, str]) -> None:
    """Change the files in `draft` for when that folder has become `home`.

    `commands` are for programs that have to be told where their data is.
    """

    def search_path(own: list[str]) -> str:
        moved = [f"{home}{name}" if name.startswith("/") else name for name in own if name]
        return ":".join([*moved, str(home / _LIBRARIES), str(home / "usr/lib")])

    _write_commands(draft, home, commands)
    specs = _SPECS.format(linker=home / _LINKER, libraries=home / _LIBRARIES)
    (draft / "link.specs").write_text(specs)
    done = set()
    for path in list((draft / "usr").rglob("*")):
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or not (status.st_mode & 0o111 or ".so" in path.name):
            continue
        path.chmod(mode := status.st_mode & 0o777 | stat.S_IWUSR)  # Nothing stays set-user-ID.
        with path.open("rb") as file:
            magic = file.read(4)
        if magic.startswith(b"#!"):
            _rewrite_shebang(path, mode, draft, home)
        elif magic == b"\x7fELF" and status.st_ino not in done:
            done.add(status.st_ino)
            relink(path, home / _LINKER, search_path)
