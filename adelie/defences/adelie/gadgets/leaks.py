# SPDX-License-Identifier: GPL-2.0-only
"""How many gadgets are where somebody expects them who has one address, and a boot of their own."""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from adelie.core import cache
from adelie.defences.adelie.gadgets import search
from adelie.defences.adelie.gadgets.code import running_code
from adelie.defences.adelie.gadgets.unpack import open_elf

CORE = "core"
Name = tuple[str, str, int]
"""A function: its module or CORE, its name, and how many there have had that name before it."""
Layout = dict[Name, int]
"""Where each function runs"""


def _numbered(symbols: Iterable[tuple[str, str, int]]) -> Iterator[tuple[Name, int]]:
    seen: Counter[tuple[str, str]] = Counter()
    for module, name, value in symbols:
        yield (module, name, seen[module, name]), value
        seen[module, name] += 1


def _count_by_function(path: Path) -> list[tuple[str, int]]:
    with open_elf(path) as file:
        code = running_code(file)
    places = sorted(found.start for found in search.with_ropper(code.text))
    # Of several names for one function, the first. The padding before it is not a function.
    first = {each.start: each for each in reversed(code.functions) if each.size}
    return [
        (name, bisect_left(places, start + size) - bisect_left(places, start))
        for name, start, size in (first[start] for start in sorted(first))
        if not name.startswith("__pfx_")
    ]


def gadgets_by_function(module: str, path: Path) -> dict[Name, int]:
    """The places at which one starts."""

    def fill(folder: Path) -> None:
        (folder / "counts.json").write_text(json.dumps(_count_by_function(path)))

    sources = (source.read_bytes() for source in sorted(Path(__file__).parent.glob("*.py")))
    key = cache.digest(path.read_bytes(), *sources)
    counts = (
        cache.entry(f"gadgets-by-function/{module}", key, fill, keep=4) / "counts.json"
    ).read_text()
    return dict(_numbered((module, name, count) for name, count in json.loads(counts)))


def parse_kallsyms(text: str) -> Layout:
    rows = re.findall(r"^([0-9a-f]{16}) [tTwW] (\S+)(?:\t\[(\w+)\])?$", text, re.MULTILINE)
    return dict(_numbered((module or CORE, name, int(at, 16)) for at, name, module in rows))


class Guess:
    """That every distance is what it was in the `reference` boot"""

    def __init__(self, gadgets: Mapping[Name, int], reference: Layout, actual: Layout) -> None:
        self.shifts = {
            name: actual[name] - reference[name]
            for name in gadgets.keys() & reference.keys() & actual.keys()
        }
        self._right: dict[int, Counter[str]] = {}
        for name, shift in self.shifts.items():
            self._right.setdefault(shift, Counter())[name[0]] += gadgets[name]

    def right(self, shifts: Collection[int]) -> Counter[str]:
        """The gadgets by module that it finds, if the leak shows that something is off by these."""
        return sum((self._right.get(shift, Counter()) for shift in set(shifts)), Counter())
