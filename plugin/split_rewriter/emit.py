# SPDX-License-Identifier: GPL-2.0-only
"""Put the rewritten file together: with a twin after the functions, or each in place of one."""

import re
from collections.abc import Iterator

from .harden import harden
from .names import Names, enter_twin_section, twin
from .unit import NONSTANDARD_SECTION, PADDING, Function, Unit, section_name

MARKER = 0x6D1F5AD3  # SPLIT_MARKER in arch/x86/include/asm/split.h
_HEADER_BYTES = 7


def _header(value: str) -> str:
    """A NOP that holds four bytes. Call depth tracking overwrites the nine that follow it."""
    return f"\t.byte\t0x0f, 0x1f, 0x80\n\t.long\t{value}"


def _set_header(lines: list[str], function: Function, value: str) -> None:
    start = function.padding
    lines[start : start + _HEADER_BYTES] = [_header(value), *[""] * (_HEADER_BYTES - 1)]


def _hardened(unit: Unit, function: Function) -> Iterator[tuple[str, bool]]:
    tables = [re.compile(rf"(?<![\w.]){re.escape(table)}(?![\w.])") for table in unit.goto_tables]
    gotos = any(table.search(line) for table in tables for line, _ in function.body)
    return harden(function, gotos)


def _twin_of(unit: Unit, function: Function, names: Names, entry: str) -> Iterator[str]:
    name = twin(function.name)
    yield from (enter_twin_section(function.section), f"\t.balign {PADDING}", _header(str(MARKER)))
    yield from (f"\t.skip {PADDING - _HEADER_BYTES}, 0x90", f"\t.type\t{name}, @function")
    yield from (f"{name}:", f"{entry}:")
    for line, inline in _hardened(unit, function):
        if inline:
            yield names.in_code(line, inline)
        elif line.startswith(("\t.type", "\t.size")) or line[:-1] in function.parts:
            yield names.in_directive(line)
        elif section := section_name(line):
            yield enter_twin_section(section)
        elif not line.startswith(("\t.loc", "\t.file")):  # Line tables describe base code.
            yield names.in_code(line, inline)


def _declarations(unit: Unit, names: Names) -> Iterator[str]:
    """A twin is as global, as weak, as much an alias and as odd to objtool as its function."""
    for line, symbol in unit.attributes:
        if symbol in names.functions or symbol in names.called:
            yield names.in_directive(line)
    for alias, target in unit.aliases.items():
        if alias in names.functions:
            yield f"\t.set\t{twin(alias)},{twin(target)}"
    for symbol in unit.nonstandard:
        if symbol in names.functions:
            yield f"\t.section\t{NONSTANDARD_SECTION}\n\t.quad\t{twin(symbol)}"


def _exports(unit: Unit, names: Names) -> Iterator[str]:
    for symbol, line in unit.exports.items():
        if symbol in unit.variables:
            continue
        if symbol not in names.functions and symbol not in names.called:
            yield f"\t.weak\t{twin(symbol)}"  # It is another file's. modpost drops it if absent.
        line = line.replace(f"__export_symbol_{symbol}:", f"__export_symbol_{twin(symbol)}:")
        yield re.sub(rf"(\.quad\s+){symbol}\b", rf"\g<1>{twin(symbol)}", line)


def with_twins(unit: Unit) -> list[str]:
    names, base, twins = Names(unit), list(unit.lines), list[str]()
    for number, function in enumerate(unit.functions):
        # By a local label, so that the header of a weak function leads to that one's twin.
        entry = f".Lsplit{number}"
        _set_header(base, function, f"{entry} - . - {PADDING - 3}")
        twins += _twin_of(unit, function, names, entry)
    for table, lines in unit.goto_tables.items():
        twins += [lines[0], *(names.in_code(line, False) for line in lines[1:])]
        twins.append(f"\t.size\t{twin(table)}, .-{twin(table)}")
    return [*base, *twins, *_declarations(unit, names), *_exports(unit, names)]


def harden_in_place(unit: Unit) -> list[str]:
    lines = list(unit.lines)
    for function in reversed(unit.functions):
        body = [line for line, _ in _hardened(unit, function)]
        lines[function.start + 1 : function.end + 1] = body
        _set_header(lines, function, str(MARKER))
    return lines
