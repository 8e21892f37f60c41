# SPDX-License-Identifier: GPL-2.0-only
"""SYSCALLS: what common calls cost once a kernel has booted, by the way in which it was loaded."""

from collections.abc import Sequence
from statistics import geometric_mean

from adelie.build.monitor import build_shuffle_table
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.programs import compile_static, parse_counters
from adelie.results.schema import Clock, Point

_MEAN = "mean"
_WARM_UP_BATCHES = 3


class Syscalls(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "calls.c", self.scratch)
        build_shuffle_table(self.testbed.built("fgkaslr"))

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._in_guest = self.testbed.server.put(self._program)
        self._costs(clock, _WARM_UP_BATCHES)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        costs = self._costs(clock, self.option("batches"))
        return {**costs, _MEAN: geometric_mean(costs.values())}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("batches") / 25

    def _costs(self, clock: Clock, batches: int) -> dict[str, int]:
        command = [self._in_guest, "count" if clock == "icount" else "time", str(batches)]
        output = self.testbed.server.run(command, timeout=60 + batches, check=True).stdout
        names = [metric.name for metric in self.plan.series[0].metrics if metric.name != _MEAN]
        costs = parse_counters(output, names, "the calls program")
        if not all(costs.values()):
            raise SampleError("the calls program measured nothing")
        return costs


EXPERIMENT = Syscalls
