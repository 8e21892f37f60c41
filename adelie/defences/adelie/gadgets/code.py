# SPDX-License-Identifier: GPL-2.0-only
"""The code of a kernel or a module as it runs, which is not what its file holds.

With return thunks, a file has no `ret` at all: the kernel patches them in. So this does what the
kernel does on a CPU that needs retpolines and no return thunk.
docs/adelie/gadgets.md has the limits.
"""

import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Literal, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_x64
from elftools.elf.sections import Section

from adelie.core.elf import MALFORMED, MAX_CODE_BYTES, UnusableError, read_section

# Made-up addresses. No byte that many of them share, nor their distance, reads as a return.
_KERNEL_START, _KERNEL_BYTES = 0xFFFFFFFF9A000000, 16 << 20
_MODULE_START = 0xFFFFFFFFC0400000

_KERNEL_HALF = 0xFFFF800000000000
_PAGE = 4096
_FUNCTION = 2  # STT_FUNC
_CALL, _JUMP = 0xE8, 0xE9
_RETURN = bytes.fromhex("c3 cc cc cc cc")
_NOP = bytes.fromhex("0f 1f 44 00 00")
_ENDBR, _SEALED_ENDBR = bytes.fromhex("f3 0f 1e fa"), bytes.fromhex("66 0f 1f 00")
_SITES = {".return_sites": (bytes([_JUMP]), _RETURN), ".ibt_endbr_seal": (_ENDBR, _SEALED_ENDBR)}
"""For each table of places: what the kernel expects there, and what it writes."""

# These describe code and never call it, as text_tables in Adelie's functions.c has it.
_TEXT_TABLES = re.compile(
    r"\.adelie\.\w+|\.altinstructions|\.ibt_endbr_seal|\.orc_unwind_ip|\.smp_locks|\.\w+_sites"
    r"|__(bug|ex|jump)_table|__mcount_loc|__patchable_function_entries|_\w+_(white|black)list"
)
_STATIC_CALLS = ".static_call.text"
_STUB_BYTES, _WRAPPER_BYTES = 16, 32
_KEY = b"__adelie_key"
_DATA_BYTES = 8 * _PAGE

_RELOCATION, _SYMBOL = struct.Struct("<QIIq"), struct.Struct("<IBBHQQ")
_TYPES = {number: name.removeprefix("R_X86_64_") for name, number in ENUM_RELOC_TYPE_x64.items()}


class Function(NamedTuple):
    name: str
    start: int
    """In the text"""
    size: int


@dataclass(frozen=True)
class Code:
    kind: Literal["kernel", "module"]
    text: bytes
    fixed: bytes = b""
    """What stays executable at home in a module that runs far. `text` is the rest."""
    functions: tuple[Function, ...] = ()
    """In the order of the symbol table. A stripped file has none."""


def _check_size(size: int) -> None:
    if size > MAX_CODE_BYTES:
        raise UnusableError(f"has more than {MAX_CODE_BYTES >> 20} MiB of code")


def _patch(text: bytearray, place: int, expected: bytes, replacement: bytes) -> None:
    """A place outside the text is in init code, which is freed."""
    if 0 <= place <= len(text) - len(replacement) and text.startswith(expected, place):
        text[place : place + len(replacement)] = replacement


def _kernel_text(sections: list[Section], code: Section) -> bytes:
    _check_size(code["sh_size"])
    text = bytearray(read_section(code))
    for table in (section for section in sections if section.name in _SITES):
        for index, (distance,) in enumerate(struct.iter_unpack("<i", read_section(table))):
            place = table["sh_addr"] + 4 * index + distance - code["sh_addr"]
            _patch(text, place, *_SITES[table.name])
    return bytes(text)


def _functions(sections: list[Section], starts: Mapping[int, int]) -> tuple[Function, ...]:
    """`starts` has what to add to a symbol's value, by its section."""
    found = []
    for table in (section for section in sections if section["sh_type"] == "SHT_SYMTAB"):
        names = read_section(sections[table["sh_link"]])
        for at, kind, _, section, value, size in _SYMBOL.iter_unpack(read_section(table)):
            if kind & 0xF == _FUNCTION and section in starts:
                name = names[at : names.index(b"\0", at)].decode(errors="replace")
                found.append(Function(name, starts[section] + value, size))
    return tuple(found)


def _somewhere(name: bytes, start: int, size: int, alignment: int) -> int:
    return start + zlib.crc32(name) % size // alignment * alignment


def _low_word(value: int) -> bytes:
    return (value % (1 << 32)).to_bytes(4, "little")


def _marks_adelie(section: Section) -> bool:
    """Every module of an Adelie kernel has the field, and the plugin adds a section."""
    if section.name == ".modinfo":
        return b"adelie=Y" in read_section(section).split(b"\0")
    return bool(section.name.startswith(".adelie."))


class _Loader:
    """Lays a module out, relocates its text and patches it."""

    def __init__(self, sections: list[Section]) -> None:
        self._sections = sections
        table = next((section for section in sections if section["sh_type"] == "SHT_SYMTAB"), None)
        if table is None:
            raise UnusableError("is stripped of its symbols, and cannot be loaded")
        self._symbols = list(_SYMBOL.iter_unpack(read_section(table)))
        self._names = read_section(sections[table["sh_link"]])
        self._far = any(map(_marks_adelie, sections))
        self._stubs: dict[int, int] = {}

        self._text = bytearray()
        self._offsets: dict[int, int] = {}
        for index, section in enumerate(sections):
            if self._is_text(section):
                padding = -len(self._text) % max(section["sh_addralign"], 1)
                _check_size(len(self._text) + padding + section["sh_size"])
                self._offsets[index] = len(self._text) + padding
                self._text += bytes(padding) + read_section(section)
        self._data = _MODULE_START + (len(self._text) // _PAGE + 2) * _PAGE

    def _is_text(self, section: Section) -> bool:
        # Adelie's loader erases the alternatives' spare instructions.
        gone = (".init", ".altinstr_") if self._far else (".init",)
        executable = section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        return bool(executable) and not section.name.startswith(gone)

    def _name(self, symbol: int) -> bytes:
        start = self._symbols[symbol][0]
        return self._names[start : self._names.index(b"\0", start)]

    def _address(self, symbol: int) -> int:
        _, _, _, section, value, _ = self._symbols[symbol]
        if not section and self._name(symbol) == _KEY:
            return self._data + _DATA_BYTES  # As adelie_key_home() has it
        if not section:
            return _somewhere(self._name(symbol), _KERNEL_START, _KERNEL_BYTES, 16)
        if section in self._offsets:
            return int(_MODULE_START + self._offsets[section] + value)
        return int(_somewhere(b"%d" % section, self._data, _DATA_BYTES, 32) + value)

    def _stub(self, target: int) -> int:
        """A PLT entry, as write_retpoline() in Adelie's stubs.c makes it."""
        if target not in self._stubs:
            self._text += b"\xcc" * (-len(self._text) % _STUB_BYTES)
            self._stubs[target] = _MODULE_START + len(self._text)
            self._text += bytes.fromhex("e8 01 00 00 00 cc 48 c7 04 24")
            self._text += _low_word(target) + _RETURN[:2]
        return self._stubs[target]

    def _relocations(self) -> Iterator[tuple[int, Section]]:
        for section in self._sections:
            if section["sh_type"] == "SHT_RELA":
                yield section["sh_info"], section

    def _relocate(self, place: int, kind: str, symbol: int, addend: int) -> None:
        name = b"" if self._symbols[symbol][3] else self._name(symbol)
        if name == b"__fentry__":
            _patch(self._text, place - 1, bytes([_CALL]), _NOP)
            return
        target = self._address(symbol)
        if "GOTPCREL" in kind:
            target = _somewhere(b"%d" % symbol, self._data, _PAGE, 8)
        elif self._far and kind == "PLT32" and name not in (b"", b"__x86_return_thunk"):
            target = self._stub(target)
        relative = "PC" in kind or kind == "PLT32"
        value = target + addend - relative * (_MODULE_START + place)
        size = 8 if kind.endswith("64") else 4
        _patch(self._text, place, b"", (value % (1 << 8 * size)).to_bytes(size, "little"))

    def _taken_functions(self) -> set[tuple[int, int]]:
        """The section and offset of those whose address is used, and so get a wrapper."""
        code = {i for i, s in enumerate(self._sections) if s["sh_flags"] & SH_FLAGS.SHF_EXECINSTR}
        taken = set()
        for index, table in self._relocations():
            source = self._sections[index]
            if not source["sh_flags"] & SH_FLAGS.SHF_ALLOC or _TEXT_TABLES.fullmatch(source.name):
                continue
            for _, kind, symbol, addend in _RELOCATION.iter_unpack(read_section(table)):
                _, _, _, section, value, _ = self._symbols[symbol]
                if not kind or section not in code:
                    continue
                branch = index in code and _TYPES[kind] in ("PC32", "PLT32")
                if not branch or source.name == _STATIC_CALLS:
                    # A branch counts from the end of its operand.
                    offset = 0 if "GOTPCREL" in _TYPES[kind] else addend + 4 * branch
                    taken.add((section, value + offset))
        return taken

    def _split_fixed(self) -> bytes:
        """The wrappers, as adelie_write_wrapper() makes them, and the static call trampolines."""
        landing = _ENDBR * any(section.name == ".ibt_endbr_seal" for section in self._sections)
        trampoline = _somewhere(b"adelie_trampoline", _KERNEL_START, _KERNEL_BYTES, 16)
        route = _somewhere(b"adelie_vault", _KERNEL_START, _KERNEL_BYTES, 8)
        fixed = bytearray()
        for section, offset in sorted(self._taken_functions()):
            home = _MODULE_START + self._offsets.get(section, 0) + offset
            fixed += landing + bytes.fromhex("49 c7 c3") + _low_word(home)
            fixed += bytes.fromhex("44 0f b7 14 25") + _low_word(route) + bytes([_JUMP])
            fixed += _low_word(trampoline - (_MODULE_START + len(self._text) + len(fixed) + 4))
            fixed += b"\xcc" * (-len(fixed) % _WRAPPER_BYTES)
        for index, start in self._offsets.items():
            if self._sections[index].name == _STATIC_CALLS:
                place = slice(start, start + self._sections[index]["sh_size"])
                fixed += self._text[place]
                self._text[place] = b"\xcc" * (place.stop - start)
        return bytes(fixed)

    def load(self) -> Code:
        for index, table in self._relocations():
            if index in self._offsets:
                for offset, kind, symbol, addend in _RELOCATION.iter_unpack(read_section(table)):
                    if kind:
                        self._relocate(self._offsets[index] + offset, _TYPES[kind], symbol, addend)
        for index, table in self._relocations():
            if patch := _SITES.get(self._sections[index].name):
                for _, _, symbol, addend in _RELOCATION.iter_unpack(read_section(table)):
                    _patch(self._text, self._address(symbol) + addend - _MODULE_START, *patch)
        fixed = self._split_fixed() if self._far else b""
        return Code("module", bytes(self._text), fixed, _functions(self._sections, self._offsets))


def _running_code(elf: ELFFile) -> Code:
    if elf["e_machine"] != "EM_X86_64" or elf.elfclass != 64:
        raise UnusableError(f"is for {elf.get_machine_arch()} ({elf.elfclass}-bit), not x86-64")
    sections = list(elf.iter_sections())
    by_name = {section.name: section for section in sections}
    if elf["e_type"] == "ET_REL" and ".modinfo" in by_name:
        return _Loader(sections).load()
    if (text := by_name.get(".text")) is not None and text["sh_addr"] >= _KERNEL_HALF:
        functions = _functions(sections, {sections.index(text): -text["sh_addr"]})
        return Code("kernel", _kernel_text(sections, text), functions=functions)
    raise UnusableError("is not a kernel or a module")


def running_code(file: IO[bytes]) -> Code:
    try:
        return _running_code(ELFFile(file))
    except MALFORMED as error:
        raise UnusableError(f"is truncated or damaged: {error}") from error
