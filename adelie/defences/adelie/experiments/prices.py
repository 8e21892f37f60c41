# SPDX-License-Identifier: GPL-2.0-only
"""PRICES: what the events that a count underprices take on the host's own CPU."""

from collections.abc import Sequence

from adelie.defences.adelie.rig import build_with_rig, run_with_rig
from adelie.experiments.base import Experiment, Started
from adelie.results.schema import Clock, Point


class Prices(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = build_with_rig(self.folder / "prices.c", self.scratch)

    def set_up(self, kernel: str, clock: Clock) -> None:
        """Each measurement warms itself up."""

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        metrics = [metric for metric in self.plan.series[0].metrics if metric.name != "share"]
        found = run_with_rig(self._program, [], (metric.name for metric in metrics))
        prices = {m.name: found[m.name] / (1000 if m.unit == "ns" else 1) for m in metrics}
        return prices | {"share": 100 * prices["switched_high"] / prices["ioctl_low"]}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 0.5


EXPERIMENT = Prices
