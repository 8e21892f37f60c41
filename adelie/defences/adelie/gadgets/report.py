# SPDX-License-Identifier: GPL-2.0-only
"""A census as JSON or as tables. Both hold counts, and no gadget or address."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from adelie.core import progress
from adelie.defences.adelie.gadgets.census import TOOLS, Census, count_categories, sum_classes


def printable(path: Path) -> str:
    """A file's name may hold line breaks, a terminal's commands, or bytes that are not text."""
    return progress.printable(str(path))


def as_json(census: Census) -> dict[str, Any]:
    counts = census.counts.values()
    return {
        "total": sum(count.gadgets for count in counts),
        "classes": sum_classes(count.classes for count in counts),
        "categories": count_categories(counts),
        "files": [
            {"path": str(path), **count.model_dump(mode="json")}
            for path, count in census.counts.items()
        ],
        "skipped": [{"path": str(path), "reason": why} for path, why in census.skipped.items()],
        "tools": {tool: version(tool) for tool in TOOLS},
    }


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Numbers, and then a name. That comes last because it can be of any length."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *numbers, name in rows:
        yield "  ".join([*map(str.rjust, numbers, widths), name])


def _shares(counted: str, title: str, counts: dict[str, int]) -> Iterator[str]:
    if total := sum(counts.values()):
        yield ""
        rows = [[f"{count:,}", f"{count / total:.1%}", name] for name, count in counts.items()]
        yield from _table([[counted, "Share", title], *rows])


def as_tables(census: Census) -> Iterator[str]:
    summary = as_json(census)
    checks = [count.cross_check for count in census.counts.values() if count.cross_check]
    rows = [
        [count.gadgets, count.places, count.code_bytes]
        + ([count.cross_check.ropgadget] if count.cross_check else [])
        for count in census.counts.values()
    ]
    rows.append([sum(column) for column in zip(*rows, strict=True)])
    names = [*map(printable, census.counts), "Total"]
    yield from _table(
        [
            ["Gadgets", "Places", "Code bytes", *["ROPgadget"] * bool(checks), "File"],
            *([*(f"{n:,}" for n in row), name] for row, name in zip(rows, names, strict=True)),
        ]
    )
    yield from _shares("Gadgets", "First instruction", summary["classes"])
    yield from _shares("Modules", "Kinds of gadget (Table 2)", summary["categories"])
    if comparable := sum(check.comparable for check in checks):
        confirmed = sum(check.confirmed for check in checks)
        yield ""
        yield (
            f"ROPgadget confirms {confirmed:,} of the {comparable:,} places of Ropper's that its "
            f"rules allow ({confirmed / comparable:.1%})."
        )
