# SPDX-License-Identifier: GPL-2.0-only
"""MOVE: what a move takes from a program that wants the whole CPU."""

from collections.abc import Sequence

from adelie.defences.adelie.fillers import Fillers, filler_names, most_fillers
from adelie.experiments.base import Experiment, Started
from adelie.experiments.busy import BusyLoop
from adelie.results.schema import Clock, Point, Value


def _module_names(modules: Value) -> list[str]:
    return [modules] if isinstance(modules, str) else filler_names(int(modules))


class Move(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._loop = BusyLoop(self.testbed, self.option("milliseconds"), self.scratch)
        self._fillers = Fillers(
            self.testbed, most_fillers(self.plan), self.scratch / self.plan.name
        )

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._fillers.load()
        self._loop.set_up()

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        period_ms = int(point["period"])
        at_rest = self._loop.at_rest(period_ms)
        one = self._loop.cost(_module_names(1), period_ms, at_rest)
        ours = self._loop.cost(_module_names(point["modules"]), period_ms, at_rest)
        return {
            "instructions": ours.instructions,
            "growth": ours.instructions / one.instructions,
            "flushes": ours.flushes,
        }

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 1 + self.option("milliseconds") / 150


EXPERIMENT = Move
