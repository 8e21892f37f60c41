# SPDX-License-Identifier: GPL-2.0-only
"""Find the functions, and what refers to them, in the assembly that GCC made of one C file."""

import re

PADDING = 16
"""The NOPs that CONFIG_CALL_PADDING puts before each function"""
SYMBOL = r"[A-Za-z_.][\w.]*"

_SECTION = re.compile(r"\t\.(?:text$|data$|bss$|section\t([^,\s]+))")
_TYPE = re.compile(rf"\t\.type\t({SYMBOL}), @function")
_ATTRIBUTE = re.compile(rf"\t\.(?:globl|weak|hidden|protected|internal)\t({SYMBOL})$")
_ALIAS = re.compile(rf"\t\.set\t({SYMBOL}),({SYMBOL})$")
_LABEL = re.compile(rf"({SYMBOL}):$")
_CODE_ADDRESS = re.compile(r"\t\.(?:quad|long)\t(\.L\d+)\b")
_EXPORT = re.compile(r"\b__export_symbol_(\w+):")
_ASM_START = re.compile(r'# \d+ ".*" 1$')
_ASM_END = '# 0 "" 2'
_GOTO_SECTION = "c_jump_table"
NONSTANDARD_SECTION = ".discard.func_stack_frame_non_standard"


class RefusalError(Exception):
    """Code that could not be hardened for certain. The message completes 'cannot harden'."""


class Function:
    """One function, its .cold part included. It starts at its label and ends with a .size."""

    def __init__(self, name: str, section: str, start: int) -> None:
        self.name = name
        self.section = section
        self.start = self.end = start
        self.parts = [name]
        self.body: list[tuple[str, bool]] = []
        """The lines after its label, and for each whether it is inline assembly"""

    @property
    def padding(self) -> int:
        """The line of the first NOP. The last is followed by .type and the label."""
        return self.start - 1 - PADDING


class Unit:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.functions: list[Function] = []
        self.aliases: dict[str, str] = {}
        self.attributes: list[tuple[str, str]] = []
        """Directives such as .globl, each with its symbol"""
        self.exports: dict[str, str] = {}
        """The line that EXPORT_SYMBOL made, by symbol"""
        self.variables: set[str] = set()
        self.nonstandard: list[str] = []
        """The functions that objtool is to pass over"""
        self.goto_tables: dict[str, list[str]] = {}
        """Each table of label addresses, as the lines that would define it again"""


def section_name(line: str) -> str | None:
    """The section that this line of GCC's switches to, if it does."""
    found = _SECTION.match(line)
    return found and (found[1] or line[1:])


def _read_function(lines: list[str], function: Function) -> None:
    open_parts, inline = {function.name}, False
    for number in range(function.start + 1, len(lines)):
        line = lines[number]
        if line.startswith("#"):
            inline = line != _ASM_END and (inline or bool(_ASM_START.match(line)))
        function.body.append((line, inline))
        if inline or not line.startswith(("\t.type", "\t.size")):
            continue
        if part := _TYPE.match(line):
            open_parts.add(part[1])
            function.parts.append(part[1])
        elif line.startswith("\t.size"):
            open_parts.discard(line[len("\t.size\t") :].partition(",")[0])
        if not open_parts:
            function.end = number
            return
    raise RefusalError(f"{function.name}, which has no end")


def _start_function(lines: list[str], number: int, name: str, section: str) -> Function:
    function = Function(name, section, number + 1)
    padding = [line.strip() for line in lines[max(function.padding, 0) : number]]
    if padding != ["nop"] * PADDING or lines[number + 1 : number + 2] != [f"{name}:"]:
        raise RefusalError(f"{name}, which has no padding to hold its header")
    _read_function(lines, function)
    return function


def _note_code_address(unit: Unit, line: str, section: str, table: str) -> None:
    if section.startswith(".debug"):
        return
    if _GOTO_SECTION not in section:
        raise RefusalError(f"{table}, a table of labels that lacks __annotate_jump_table")
    start = [f"\t.section\t{section}", "\t.balign 8", f"\t.type\t{table}, @object", f"{table}:"]
    unit.goto_tables.setdefault(table, start).append(line)


def parse(text: str) -> Unit:
    unit = Unit(text.removesuffix("\n").split("\n"))
    lines, number = unit.lines, 0
    section, label, top_level_asm = ".text", "", False
    while number < len(lines):
        line = lines[number]
        if line in ("#APP", "#NO_APP"):
            top_level_asm = line == "#APP"
        elif top_level_asm:
            if export := _EXPORT.search(line):
                unit.exports[export[1]] = line
        elif found := _TYPE.match(line):
            function = _start_function(lines, number, found[1], section)
            unit.functions.append(function)
            for inner, inline in function.body:
                if not inline and inner.startswith("\t."):
                    section = section_name(inner) or section
            number = function.end
        elif found := _ATTRIBUTE.match(line):
            unit.attributes.append((line, found[1]))
        elif found := _ALIAS.match(line):
            unit.aliases[found[1]] = found[2]
        elif found := _LABEL.match(line):
            label = found[1]
            unit.variables.add(label)
        elif section == NONSTANDARD_SECTION and line.startswith("\t.quad\t"):
            unit.nonstandard.append(line.split()[1])
        elif _CODE_ADDRESS.match(line):
            _note_code_address(unit, line, section, label)
        else:
            section = section_name(line) or section
        number += 1
    return unit
