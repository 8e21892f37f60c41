# SPDX-License-Identifier: GPL-2.0-only
"""SYSCALLS: what common calls cost once a kernel has booted, by the way in which it was loaded."""

from collections.abc import Sequence

from adelie.defences.monitor.build import build_shuffle_table
from adelie.experiments.base import Experiment, Started
from adelie.experiments.calls import Calls
from adelie.results.schema import Clock, Point


class Syscalls(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._calls = Calls(self.scratch)
        build_shuffle_table(self.testbed.built("fgkaslr"))

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._calls.set_up(self.testbed.server)
        self._calls.measure(clock)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        return self._calls.measure(clock, self.option("batches"))

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("batches") / 25


EXPERIMENT = Syscalls
