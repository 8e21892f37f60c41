# SPDX-License-Identifier: GPL-2.0-only
"""What a kernel's Kconfig files say of each option. Nothing is evaluated here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

_NAME = re.compile(r"\b[A-Z0-9]\w*")
_NOT_NAMES = re.compile(r'"[^"]*"|\$\(.*\)|#.*')
_TYPES = ("bool", "tristate", "int", "hex", "string")
_ENDS = ("endif", "endmenu", "endchoice")


@dataclass
class Entry:
    file: str
    tristate: bool = False
    asked: bool = False
    """It has a prompt. Kconfig computes the others."""
    conditions: list[str] = field(default_factory=list)
    """What it depends on, with the blocks that it is in."""


def names_in(expression: str) -> list[str]:
    """The options that an expression names."""
    words = _NAME.findall(_NOT_NAMES.sub("", expression))
    return [f"CONFIG_{word}" for word in words if not word.isdigit()]


def statements(text: str) -> Iterator[tuple[str, str]]:
    """Each keyword with the rest of its line, but for the help texts."""
    in_help, depth = False, 0
    for line in text.replace("\\\n", " ").expandtabs().split("\n"):
        if not (words := line.split(None, 1)):
            continue
        indent = len(line) - len(line.lstrip())
        if in_help and indent >= max(depth, 1):
            depth = depth or indent
            continue
        in_help, depth = words[0] == "help", 0
        yield words[0], " ".join("".join(words[1:]).split())


class Menus:
    """The options that x86 has, by their names in a .config."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self.entries: dict[str, Entry] = {}
        self._read("Kconfig", [])

    def can_be_module(self, name: str) -> bool:
        return name in self.entries and self.entries[name].tristate

    def _read(self, file: str, blocks: list[Entry]) -> None:
        current = Entry(file)
        for keyword, rest in statements((self._source / file).read_text(errors="replace")):
            if keyword in ("config", "menuconfig"):
                current = self.entries.setdefault(f"CONFIG_{rest.split()[0]}", Entry(file))
                current.conditions += [each for block in blocks for each in block.conditions]
            elif keyword in ("if", "menu", "choice"):
                current = Entry(file, conditions=[rest] if keyword == "if" else [])
                blocks.append(current)
            elif keyword in _ENDS:
                blocks.pop()
            elif keyword == "comment":
                current = Entry(file)
            elif keyword == "source":
                self._read(rest.strip('"').replace("$(SRCARCH)", "x86"), blocks)
            elif keyword == "depends":
                current.conditions.append(rest.removeprefix("on "))
            elif keyword in (*_TYPES, "def_tristate", "prompt"):
                current.tristate |= keyword.endswith("tristate")
                current.asked |= keyword != "def_tristate" and rest.startswith(('"', "'"))
