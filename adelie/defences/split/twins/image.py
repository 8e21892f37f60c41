# SPDX-License-Identifier: GPL-2.0-only
"""A vmlinux or a module as addresses, bytes and names."""

import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from adelie.core.elf import MALFORMED, MAX_CODE_BYTES, UnusableError, read_section
from adelie.core.errors import AdelieError

_SYMBOL, _RELOCATION = struct.Struct("<IBBHQQ"), struct.Struct("<QIIq")
_FUNCTION, _SECTION, _FILE = 2, 3, 4
_RESERVED_SECTIONS = 0xFF00
# R_X86_64_64, PC32, PLT32, 32, 32S and PC64: their bytes, and whether they are relative
_FIELDS = {1: (8, 0), 2: (4, 1), 4: (4, 1), 10: (4, 0), 11: (4, 0), 24: (8, 1)}
# Where a module's sections are taken to be, and the symbols that it lacks
_MODULE_START, _IMPORTS_START = 0xFFFFFFFFC0000000, 0xFFFFFFFF90000000


@dataclass(frozen=True)
class Piece:
    name: str
    start: int
    data: bytearray
    executable: bool


@dataclass(frozen=True, order=True)
class Symbol:
    start: int
    size: int
    name: str
    function: bool


class Image:
    def __init__(self, pieces: list[Piece], symbols: list[Symbol]) -> None:
        self.pieces = sorted(pieces, key=lambda piece: piece.start)
        self.symbols = sorted(symbols)
        self.names: dict[int, list[str]] = defaultdict(list)
        for symbol in self.symbols:
            self.names[symbol.start].append(symbol.name)
        self._sized = [symbol for symbol in self.symbols if symbol.size]
        self._starts = [symbol.start for symbol in self._sized]
        self._piece_starts = [piece.start for piece in self.pieces]

    def piece_at(self, address: int) -> Piece | None:
        index = bisect_right(self._piece_starts, address) - 1
        piece = self.pieces[index] if index >= 0 else None
        return piece if piece and address < piece.start + len(piece.data) else None

    def read(self, address: int, size: int) -> bytes:
        """Empty outside the image."""
        piece = self.piece_at(address)
        offset = address - piece.start if piece else 0
        return bytes(piece.data[offset : offset + size]) if piece else b""

    def symbol_at(self, address: int) -> Symbol | None:
        index = bisect_right(self._starts, address) - 1
        symbol = self._sized[index] if index >= 0 else None
        return symbol if symbol and address < symbol.start + symbol.size else None

    def describe(self, address: int) -> str:
        if symbol := self.symbol_at(address):
            return symbol.name + (f"+{address - symbol.start:#x}" * (address != symbol.start))
        return self.names.get(address, [f"{address:#x}"])[0]

    def table(self, section: str, first: str, end: str, layout: str) -> Iterator[tuple[int, ...]]:
        """Each entry's address and fields. The kernel merges some tables into other sections."""
        bounds = {s.name: s.start for s in self.symbols if s.name in (first, end)}
        spans = [(p.start, p.start + len(p.data)) for p in self.pieces if p.name == section]
        for start, stop in [(bounds[first], bounds[end])] if len(bounds) == 2 else spans:
            entry = struct.Struct(layout)
            for index, fields in enumerate(entry.iter_unpack(self.read(start, stop - start))):
                yield start + index * entry.size, *fields


def _lay_out(sections: list[Section], linked: bool) -> dict[int, Piece]:
    pieces, free = {}, _MODULE_START
    for index, section in enumerate(sections):
        flags, size = section["sh_flags"], section["sh_size"]
        if not flags & SH_FLAGS.SHF_ALLOC:
            continue
        if size > MAX_CODE_BYTES:
            raise UnusableError(f"has a section of more than {MAX_CODE_BYTES >> 20} MiB")
        data = bytearray(size if section["sh_type"] == "SHT_NOBITS" else read_section(section))
        start = section["sh_addr"] if linked else free
        pieces[index] = Piece(section.name, start, data, bool(flags & SH_FLAGS.SHF_EXECINSTR))
        free += (size + 127) // 64 * 64
    return pieces


def _relocate(piece: Piece, table: Section, addresses: list[int]) -> None:
    for offset, kind, symbol, addend in _RELOCATION.iter_unpack(read_section(table)):
        size, relative = _FIELDS[kind]
        value = addresses[symbol] + addend - relative * (piece.start + offset)
        piece.data[offset : offset + size] = (value % (1 << 8 * size)).to_bytes(size, "little")


def _load(elf: ELFFile) -> Image:
    sections, linked = list(elf.iter_sections()), elf["e_type"] != "ET_REL"
    table = next((section for section in sections if section["sh_type"] == "SHT_SYMTAB"), None)
    if elf["e_machine"] != "EM_X86_64" or table is None:
        raise UnusableError("is not x86-64 code with symbols")
    pieces, names = _lay_out(sections, linked), read_section(sections[table["sh_link"]])

    addresses, symbols = list[int](), []
    for name, info, _, section, value, size in _SYMBOL.iter_unpack(read_section(table)):
        if not linked and section < _RESERVED_SECTIONS:
            value += pieces[section].start if section in pieces else _IMPORTS_START
            value += 64 * len(addresses) * (section not in pieces)
        addresses.append(value)
        if name and info & 0xF not in (_SECTION, _FILE):
            text = names[name : names.index(0, name)].decode(errors="replace")
            symbols.append(Symbol(value, size, text, info & 0xF == _FUNCTION))

    for section in sections:
        if not linked and section["sh_type"] == "SHT_RELA" and section["sh_info"] in pieces:
            _relocate(pieces[section["sh_info"]], section, addresses)
    return Image([piece for piece in pieces.values() if piece.data], symbols)


def load_image(path: Path) -> Image:
    try:
        with path.open("rb") as file:
            return _load(ELFFile(file))
    except (UnusableError, *MALFORMED) as error:
        problem = str(error) if isinstance(error, UnusableError) else f"cannot be read: {error}"
        raise AdelieError(
            f"{path} {problem}.", "Name an uncompressed vmlinux or .ko file of the split kernel."
        ) from error
