# SPDX-License-Identifier: GPL-2.0-only
"""VALIDATE: a native workload with wrapped calls and shootdowns, whose cost the model must tell."""

from collections.abc import Sequence

from adelie.defences.adelie.rig import build_with_rig, run_with_rig
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Clock, Point


class Validate(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = build_with_rig(self.folder / "workload.c", self.scratch)

    def set_up(self, kernel: str, clock: Clock) -> None:
        """The median leaves the first turns out."""

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        arguments = [point["calls"], self.option("stubs_per_call"), self.option("pages")]
        arguments += [point["period"], self.option("milliseconds")]
        found = run_with_rig(self._program, arguments, ["plain", "added", "moves"])
        if not found["moves"]:
            raise SampleError("the driver did not move")
        return {
            "plain": found["plain"] / 1000,
            "added": found["added"] / 1000,
            "flushes": found["moves"] / 1e6,
        }

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("milliseconds") / 1000


EXPERIMENT = Validate
