# SPDX-License-Identifier: GPL-2.0-only
"""NGINX: SHUFFLER's noisiest case by itself, so that it can have many more repeats."""

import os
from collections.abc import Sequence

from adelie.defences.shuffler import nginx
from adelie.defences.shuffler.build import build_shuffler
from adelie.defences.shuffler.launch import Shuffling
from adelie.defences.shuffler.userland import build_program
from adelie.experiments.base import Experiment, Started
from adelie.results.schema import Clock, Point, Variant
from adelie.tools import tools


class Nginx(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        build_shuffler()
        tools("checks")
        self._program = build_program("nginx") / "nginx"

    def set_up(self, kernel: str, clock: Clock) -> None:
        cpus, connections = sorted(os.sched_getaffinity(0)), self.option("connections")
        self._load = nginx.Load(len(cpus), cpus, cpus, connections, self.option("seconds"))

    def select(self, variant: Variant) -> None:
        period = variant.options.get("period")
        self._how = Shuffling(int(period), stats=True) if period else None

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        return {"throughput": nginx.serve(self._program, self._how, self._load).per_second}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("seconds") + 0.5


EXPERIMENT = Nginx
