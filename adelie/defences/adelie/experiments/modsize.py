# SPDX-License-Identifier: GPL-2.0-only
"""MODSIZE: the memory that a module keeps once it is loaded."""

import re

from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Clock, Point


def parse_size(coresize: str) -> float:
    """In KiB."""
    if not re.fullmatch(r"[1-9]\d{0,11}\n", coresize, re.ASCII):
        raise SampleError(f"the module's size is empty or cut: {coresize!r}")
    return int(coresize) / 1024


class ModuleSize(Experiment):
    def set_up(self, kernel: str, clock: Clock) -> None:
        names = [str(point["module"]) for point in self.plan.points()]
        self.testbed.server.run(["modprobe", "--all", *names], check=True)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        path = f"/sys/module/{point['module']}/coresize"
        return {"size": parse_size(self.testbed.server.run(["cat", path], check=True).stdout)}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 0


EXPERIMENT = ModuleSize
