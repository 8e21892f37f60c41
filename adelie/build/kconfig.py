# SPDX-License-Identifier: GPL-2.0-only
"""Kconfig fragments: read them, merge them, and check that they took effect."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from adelie.core.errors import AdelieError

_OPTION = re.compile(r"(CONFIG_\w+)=(\S.*)|# (CONFIG_\w+) is not set", re.ASCII)


@dataclass(frozen=True)
class Option:
    value: str
    """As written after the equals sign; 'n' for an option that is not set."""
    origin: str


def parse(text: str, origin: str) -> dict[str, Option]:
    """The options in a fragment or a .config. A later line wins."""
    options = {}
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if found := _OPTION.fullmatch(line):
            options[found[1] or found[3]] = Option(found[2] or "n", origin)
        elif line and not line.startswith("#"):
            raise AdelieError(
                f"{origin}, line {number}: {line!r} is not a Kconfig setting.",
                "Write CONFIG_NAME=value, or '# CONFIG_NAME is not set'.",
            )
    return options


def merge(*layers: Mapping[str, Option]) -> dict[str, Option]:
    """Later layers win. They also come last, because in a `choice` Kconfig takes the last."""
    merged: dict[str, Option] = {}
    for layer in layers:
        for name, option in layer.items():
            merged.pop(name, None)
            merged[name] = option
    return merged


def render(options: Mapping[str, Option]) -> str:
    return "".join(
        f"# {name} is not set\n" if option.value == "n" else f"{name}={option.value}\n"
        for name, option in options.items()
    )


def check_survived(requested: Mapping[str, Option], config: str, kernel: str) -> None:
    """Kconfig silently drops an option that is unknown or lacks a dependency. We do not."""
    actual = parse(config, ".config")
    lost = []
    for name, option in requested.items():
        value = actual[name].value if name in actual else "n"
        if value != option.value:
            outcome = f"became {value}" if name in actual else "is unknown or lacks a dependency"
            lost.append(f"{name}={option.value} (from {option.origin}) {outcome}")
    if lost:
        raise AdelieError(
            f"Kconfig did not keep every option that was requested for the {kernel} kernel:",
            "Check the spelling, and request what the option's Kconfig entry `depends on` too.",
            excerpt="\n".join(lost),
        )
