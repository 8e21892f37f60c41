# SPDX-License-Identifier: GPL-2.0-only
"""What a run's PRICES experiment found, and what it makes of a count of events."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Literal

from adelie.results.schema import Run

EXPERIMENT = "PRICES"
Level = Literal["low", "high"]
LEVELS: tuple[Level, ...] = ("low", "high")


@dataclass(frozen=True)
class Prices:
    """In nanoseconds, at one corner of their ranges."""

    found: Mapping[str, float]
    level: Level
    """Of the events."""
    pace: Level
    """Of ordinary code. The faster that is, the larger is the events' share."""

    def of(self, event: str) -> float:
        return self.found[f"{event}_{self.level}"]

    def of_ordinary(self, work: str = "instruction") -> float:
        return self.found[f"{work}_{self.pace}"]

    def calls(self, wrapped: float, switches: float, stubs: float) -> dict[str, float]:
        """`switches` are those of the wrapped calls that changed stacks."""
        return {
            "Wrapped calls": (wrapped - switches) * self.of("wrapped")
            + switches * self.of("switched"),
            "PLT calls": stubs * self.of("stub"),
        }

    def instructions_in_calls(self, wrapped: float, switches: float, stubs: float) -> float:
        counts = {"wrapped": wrapped - switches, "switched": switches, "stub": stubs}
        return sum(count * self.found[f"{event}_instructions"] for event, count in counts.items())

    def _interrupts(self, side: str, flushes: float, barriers: float) -> float:
        counts = {side: flushes, f"barrier_{side}": barriers}
        return sum(count * self.of(event) for event, count in counts.items() if count)

    def receiving(self, flushes: float, barriers: float) -> float:
        return self._interrupts("receive", flushes, barriers)

    def sending(self, cores: int, flushes: float, barriers: float) -> float:
        """Extrapolated from one receiver: the others cost nothing more, or as much again each."""
        receivers = min(cores - 1, 1 if self.level == "low" else cores)
        return receivers * self._interrupts("send", flushes, barriers)


def corners(run: Run) -> list[Prices]:
    """Empty if the run has no prices."""
    samples = [s.values for s in run.measured().values() if s.experiment == EXPERIMENT]
    if not samples:
        return []
    found = {name: median(values[name] for values in samples) for name in samples[0]}
    return [Prices(found, level, pace) for level, pace in itertools.product(LEVELS, LEVELS)]
