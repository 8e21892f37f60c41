# SPDX-License-Identifier: GPL-2.0-only
"""Change where an x86-64 ELF file finds its dynamic linker and its libraries.

The new names go in a segment at the file's end, and nothing that is there moves. patchelf moves
sections to make room, and its version 0.18 leaves GCC's cc1 with segments that overlap.
"""

import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import IO

from elftools.construct.lib.container import Container
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_D_TAG

from adelie.core.errors import AdelieError

_PAGE = 4096
_READABLE = 4
_TAG = struct.Struct("<qQ")


def _round_up(number: int) -> int:
    return -(-number // _PAGE) * _PAGE


def _write_at(file: IO[bytes], offset: int, data: bytes) -> None:
    file.seek(offset)
    file.write(data)


def relink(path: Path, linker: Path, search_path: Callable[[list[str]], str]) -> None:
    """`search_path` makes the new DT_RPATH out of the folders that the file names.

    A program's DT_RPATH serves all of its libraries, so those that name no folder stay as they are.
    """
    with path.open("r+b") as file:
        elf = ELFFile(file)
        dynamic = next(elf.iter_sections("SHT_DYNAMIC"), None)
        if elf["e_machine"] != "EM_X86_64" or not isinstance(dynamic, DynamicSection):
            return
        tags = {tag["d_tag"]: (place, tag) for place, tag in enumerate(dynamic.iter_tags())}
        segments = [segment.header for segment in elf.iter_segments()]
        by_type = {segment.p_type: segment for segment in segments}
        is_program = "PT_INTERP" in by_type and "DT_SONAME" not in tags
        named = tags.get("DT_RUNPATH") or tags.get("DT_RPATH")
        if not (is_program or named):
            return
        # A note's header and a debugger's tag make way for ours.
        slot = named or tags.get("DT_DEBUG")
        if not slot or "PT_NOTE" not in by_type:
            raise AdelieError(f"{path.name} cannot be relocated.", "Leave its package out.")

        table = elf.get_section(dynamic["sh_link"])
        strings = table.data()
        own = strings[slot[1]["d_val"] :].partition(b"\0")[0].decode().split(":") if named else []
        folders = os.fsencode(search_path(own)) + b"\0"
        added = strings + folders + bytes(linker) + b"\0"
        offset = _round_up(file.seek(0, os.SEEK_END))
        address = _round_up(by_type["PT_LOAD"].p_vaddr + by_type["PT_LOAD"].p_memsz)
        _write_at(file, offset, added)

        def span(start: int) -> dict[str, int]:
            places = dict.fromkeys(["p_vaddr", "p_paddr"], address + start)
            sizes = dict.fromkeys(["p_filesz", "p_memsz"], len(added) - start)
            return {"p_offset": offset + start, **places, **sizes}

        segments.remove(by_type["PT_NOTE"])
        segments.append(Container(p_type="PT_LOAD", p_flags=_READABLE, p_align=_PAGE, **span(0)))
        if is_program:
            by_type["PT_INTERP"].update(span(len(strings + folders)))
        _write_at(file, elf["e_phoff"], b"".join(map(elf.structs.Elf_Phdr.build, segments)))

        table.header.update({"sh_addr": address, "sh_offset": offset, "sh_size": len(added)})
        header = elf["e_shoff"] + dynamic["sh_link"] * elf["e_shentsize"]
        _write_at(file, header, elf.structs.Elf_Shdr.build(table.header))
        for place, name, value in [
            (slot[0], "DT_RPATH", len(strings)),
            (tags["DT_STRTAB"][0], "DT_STRTAB", address),
            (tags["DT_STRSZ"][0], "DT_STRSZ", len(added)),
        ]:
            entry = _TAG.pack(ENUM_D_TAG[name], value)
            _write_at(file, dynamic["sh_offset"] + place * _TAG.size, entry)
