# SPDX-License-Identifier: GPL-2.0-only
"""IOCTL: a driver call that does nothing, which is the worst case for the wrappers."""

from collections.abc import Sequence

from adelie.core.paths import data_dir
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.programs import compile_static, parse_counters, parse_rate
from adelie.results.schema import Clock, Point, Variant

_FOLDER = data_dir("benchmark") / "ioctl"
_WARM_UP_MS = 200
_OPTIONS = {"driver": [], "immovable": ["ADELIE_MOVABLE=0"], "unencrypted": ["UNENCRYPTED=y"]}


def parse_throughput(output: str) -> float:
    """Millions of calls a second."""
    return parse_rate(output, "calls", "the ioctl loop") / 1e6


def parse_instructions(output: str) -> float:
    """Instructions a call, from the loop in user space and back."""
    counters = parse_counters(output, ["calls", "instructions"], "the ioctl loop")
    if not counters["calls"] or not counters["instructions"]:
        raise SampleError("the ioctl loop measured nothing")
    return counters["instructions"] / counters["calls"]


class NullIoctl(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(_FOLDER / "loop.c", self.scratch)
        builds = {
            (variant.kernel, str(variant.options.get("build", "driver")))
            for series in self.plan.series
            for variant in series.variants
            if variant.kernel in kernels
        }
        self._drivers = {
            (kernel, build): self.testbed.build_module(_FOLDER / "driver", kernel, _OPTIONS[build])
            for kernel, build in sorted(builds)
        }

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._guest_program = self.testbed.server.put(self._program)
        self._clock, self._loaded, self._waste = clock, "", 0

    def select(self, variant: Variant) -> None:
        server, build = self.testbed.server, str(variant.options.get("build", "driver"))
        self._waste = int(variant.options.get("waste", 0))
        if build == self._loaded:
            return
        if self._loaded:
            server.run(["rmmod", *self.plan.modules], check=True)
        server.run(["insmod", server.put(self._drivers[variant.kernel, build][0])], check=True)
        self._loaded = build
        if self._clock == "wall":
            self._loop("time", _WARM_UP_MS)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        if clock == "icount":
            output = self._loop("count", self.option("counted_calls"))
            return {"instructions": parse_instructions(output)}
        return {"throughput": parse_throughput(self._loop("time", self.option("milliseconds")))}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 0.2 if clock == "icount" else self.option("milliseconds") / 1000

    def _loop(self, mode: str, amount: int) -> str:
        command = [self._guest_program, mode, str(amount), str(self._waste)]
        return self.testbed.server.run(command, check=True).stdout


EXPERIMENT = NullIoctl
