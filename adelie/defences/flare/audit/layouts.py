# SPDX-License-Identifier: GPL-2.0-only
"""At how many places in a view an object could be.

A place counts if the pages there look as they do where the object really is. An object spans a
gigabyte at most, so two neighbouring gigabytes decide, and each distinct pair is searched once.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from adelie.defences.flare.audit.tables import ENTRIES, OUTSIDE, PAGE, Look, View

GIB = 1 << 30

Extent = tuple[int, int]
"""The first address, and the one after the last."""


class Run(NamedTuple):
    start: int
    end: int
    look: Look


class _Pairs(NamedTuple):
    first: View
    last: View
    counts: dict[tuple[View, View], int]


@dataclass(frozen=True)
class Footprint:
    extents: Sequence[Extent]
    """The object's pages, and those beside them that the same guess would tell of."""
    alignment: int = PAGE
    """It could be anywhere that is a multiple of this away."""


def _joined(runs: Iterable[Run]) -> list[Run]:
    joined: list[Run] = []
    for run in runs:
        if joined and (joined[-1].end, joined[-1].look) == (run.start, run.look):
            joined[-1] = joined[-1]._replace(end=run.end)
        else:
            joined.append(run)
    return joined


def _shifted(runs: Iterable[Run], distance: int) -> list[Run]:
    return [Run(start + distance, end + distance, look) for start, end, look in runs]


def _common(first: Sequence[Extent], second: Sequence[Extent]) -> list[Extent]:
    common, i, j = [], 0, 0
    while i < len(first) and j < len(second):
        start, end = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
        if start < end:
            common.append((start, end))
        i, j = (i + 1, j) if first[i][1] < second[j][1] else (i, j + 1)
    return common


class Search:
    def __init__(self, view: View, span: int) -> None:
        self._view, self._span = view, span
        self._runs = cache(self._find_runs)
        self._pairs = cache(self._find_pairs)

    def _find_runs(self, view: View, span: int) -> list[Run]:
        if isinstance(view, Look):
            return [Run(0, span, view)]
        step = span // ENTRIES
        parts = (_shifted(self._runs(each, step), i * step) for i, each in enumerate(view.children))
        return _joined(run for part in parts for run in part)

    def _find_pairs(self, view: View, span: int) -> _Pairs:
        if span == GIB:
            return _Pairs(view, view, {})
        if isinstance(view, Look):
            return _Pairs(view, view, {(view, view): span // GIB - 1})
        parts = [self._pairs(child, span // ENTRIES) for child in view.children]
        counts: dict[tuple[View, View], int] = {}
        for index, part in enumerate(parts):
            seam = [((parts[index - 1].last, part.first), 1)] if index else []
            for pair, count in [*seam, *part.counts.items()]:
                counts[pair] = counts.get(pair, 0) + count
        return _Pairs(parts[0].first, parts[-1].last, counts)

    def _gigabyte(self, number: int) -> View:
        view, span = self._view, self._span
        while span > GIB and not isinstance(view, Look):
            span //= ENTRIES
            view = view.children[number * GIB // span % ENTRIES]
        return view

    def runs(self, start: int, end: int) -> list[Run]:
        """How these addresses look, without any that are outside the view."""
        return _joined(
            Run(max(run.start, start), min(run.end, end), run.look)
            for number in range(start // GIB, (end - 1) // GIB + 1)
            for run in _shifted(self._runs(self._gigabyte(number), GIB), number * GIB)
            if run.start < end and run.end > start and run.look != OUTSIDE
        )

    def count(self, footprint: Footprint) -> int:
        """The true place is one of them."""
        known = sorted(run for extent in footprint.extents for run in self.runs(*extent))
        origin, step = known[0].start, footprint.alignment
        pattern = _shifted(known, -origin)
        if max(run.end for run in pattern) > GIB:
            raise ValueError("a footprint spans a gigabyte at most")

        whole, total = self._pairs(self._view, self._span), 0
        for (first, second), times in [*whole.counts.items(), ((whole.last, OUTSIDE), 1)]:
            there = _joined([*self._runs(first, GIB), *_shifted(self._runs(second, GIB), GIB)])
            places = [(0, GIB)]
            for start, end, look in pattern:
                fitting = [
                    (run.start - start, run.end - end + 1)
                    for run in there
                    if run.look == look and run.end - run.start >= end - start
                ]
                places = _common(places, fitting)
            for low, high in places:
                total += times * ((origin - low) // step - (origin - high) // step)
        return total
