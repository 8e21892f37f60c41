# SPDX-License-Identifier: GPL-2.0-only
"""What a twin calls things. It branches to twins, and takes the addresses that base code takes."""

import os
import re

from .unit import SYMBOL, Unit

PREFIX = "__hdn_"
_GATE = "split_gate"  # The one variable with a twin; see include/linux/split.h.

_TOKEN = re.compile(rf'"(?:[^"\\]|\\.)*"|(?<![\w.%\\]){SYMBOL}')
_BRANCH = re.compile(rf"((?:^|[;:])\s*(?:callq?|j[a-z]+)\s+)({SYMBOL})(?=\s*(?:$|[;#]))")
_DEFINITION = re.compile(rf"(?:^|(?<=[;:]))\s*({SYMBOL}):")
_PLAIN_TEXT = re.compile(r"\.text(\.(?:unlikely|hot|startup|exit))?")


def _read_routines() -> re.Pattern[str]:
    path = __file__.rpartition(os.sep)[0] + "/assembly.txt"
    with open(path, encoding="utf-8-sig") as file:  # noqa: PTH123 (see __main__)
        names = re.sub(r"#.*", "", file.read()).split()
    return re.compile("|".join(name.replace("*", ".*").replace("?", ".") for name in names))


_ROUTINES = _read_routines()


def twin(name: str) -> str:
    return f".Lhdn{name[2:]}" if name.startswith(".L") else PREFIX + name


def enter_twin_section(section: str) -> str:
    """Twins keep out of the way of base code, unless the section says something of its code."""
    if plain := _PLAIN_TEXT.fullmatch(section):
        return f'\t.section\t.text.hdn{plain[1] or ""},"ax",@progbits'
    return f"\t.section\t{section}"


class Names:
    def __init__(self, unit: Unit) -> None:
        self.functions = {part for function in unit.functions for part in function.parts}
        while more := {a for a, b in unit.aliases.items() if b in self.functions} - self.functions:
            self.functions |= more
        self.called: set[str] = set()
        """The functions that the lines renamed so far branch to"""

        labels = {
            label
            for function in unit.functions
            for line, _ in function.body
            if ":" in line
            for label in _DEFINITION.findall(line)
        }
        self._private = labels - self.functions | unit.goto_tables.keys() | {_GATE}

    def _token(self, found: re.Match[str]) -> str:
        return twin(found[0]) if found[0] in self._private else found[0]

    def _target(self, found: re.Match[str]) -> str:
        name = found[2]
        if name.startswith((".", PREFIX)) or _ROUTINES.fullmatch(name):
            return found[0]
        self.called.add(name)
        return found[1] + twin(name)

    def in_code(self, line: str, inline: bool) -> str:
        """A line of a function's body, as its twin has it."""
        if not (inline or "." in line or "_" in line or line.startswith(("\tcall", "\tj"))):
            return line  # Most instructions, and quickly
        return _BRANCH.sub(self._target, _TOKEN.sub(self._token, line))

    def in_directive(self, line: str) -> str:
        """A line that declares a function, as it would declare the twin."""
        known = self.functions, self.called
        return _TOKEN.sub(lambda f: twin(f[0]) if any(f[0] in k for k in known) else f[0], line)
