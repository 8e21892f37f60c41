# SPDX-License-Identifier: GPL-2.0-only
"""MOVE: what a move takes from a program that wants the whole CPU."""

from collections.abc import Sequence

from adelie.defences.adelie.fillers import Fillers, filler_names, most_fillers
from adelie.experiments.base import Experiment, Started
from adelie.experiments.busy import BusyLoop
from adelie.results.schema import Clock, Point, Value
from adelie.testbed.moving import moving


def _module_names(modules: Value) -> list[str]:
    return [modules] if isinstance(modules, str) else filler_names(int(modules))


class Move(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._loop = BusyLoop(self.testbed, self.option("milliseconds"), self.scratch)
        self._fillers = Fillers(self.testbed, most_fillers(self.plan), self.scratch / "move")

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._fillers.load()
        # The first rounds allocate the page tables that later ones reuse.
        with moving(self.testbed.server, filler_names(most_fillers(self.plan)), 1):
            self.testbed.server.run("sleep 0.005", check=True)
        self._loop.set_up()

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        period_ms, at_rest = int(point["period"]), self._loop.at_rest()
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
