# SPDX-License-Identifier: GPL-2.0-only
"""Part of a kernel's build, packed so that a guest with only gcc and make can repeat it.

kbuild records each object's command, source and headers in a file .NAME.o.cmd. The archive has
those sources and headers, and a Makefile with those commands.
"""

import io
import os
import re
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from adelie.build.recipe import Recipe
from adelie.build.workspace import open_workspace

_COMMAND = re.compile(r"^savedcmd_(\S+\.o) := (gcc .* -c -o \1 (\S+\.c))(?:\s|$)", re.MULTILINE)
_HEADER = re.compile(r"^  ([^\s$]\S*) \\$", re.MULTILINE)


@dataclass(frozen=True)
class Compilation:
    target: str
    command: str
    """As make would read it. Whatever followed the compiler, such as objtool, is left out."""
    inputs: tuple[str, ...]


def parse_record(text: str) -> Compilation | None:
    """None unless it is of a C file that was compiled for the kernel or a module."""
    match = _COMMAND.search(text)
    if not match or " -D__KERNEL__ " not in match[2] or match[3].endswith(".mod.c"):
        return None
    return Compilation(match[1], match[2], (match[3], *_HEADER.findall(text)))


def _makefile(compilations: list[Compilation], source: Path) -> bytes:
    lines = ["pound := \\#", f"all: {' '.join(each.target for each in compilations)}"]
    for each in compilations:
        lines += [f"{each.target}:", "\t" + each.command.replace(str(source), "../src")]
    return "\n".join([*lines, ""]).encode()


def pack_build(recipe: Recipe, count: int, top: str, archive: Path) -> int:
    """Pack the `count` compilations that read least, or all if it is 0. Returns how many."""
    with open_workspace(recipe) as workspace, tarfile.open(archive, "w", dereference=True) as tar:
        objects, source = workspace.objects, workspace.source
        size = cache(lambda name: (objects / name).stat().st_size)
        records = (parse_record(path.read_text()) for path in objects.rglob(".*.o.cmd"))
        # An assembler directive can read a file that kbuild's record does not list.
        usable = [
            r for r in records if r and b".incbin" not in (objects / r.inputs[0]).read_bytes()
        ]
        usable.sort(key=lambda each: (sum(map(size, each.inputs)), each.target))
        chosen = usable[: count or None]

        def add(name: str, content: bytes = b"") -> None:
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))

        add("Makefile", _makefile(chosen, source))
        inputs = {objects / name for each in chosen for name in each.inputs}
        # kbuild leaves this one out of its records, in favour of a file for each option.
        inputs.add(objects / "include/generated/autoconf.h")
        for path in sorted({Path(os.path.normpath(path)) for path in inputs}):
            root, folder = (source, "src") if path.is_relative_to(source) else (objects, "obj")
            add(f"{folder}/{path.relative_to(root)}", path.read_bytes())
        for parent in sorted({Path(each.target).parent for each in chosen}):
            add(f"obj/{parent}/.keep")
    return len(chosen)
