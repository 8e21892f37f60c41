# SPDX-License-Identifier: GPL-2.0-only
"""IDLE: what modules that nobody calls cost, and what a CPU with no work hears of the moves."""

import time
from collections.abc import Sequence

from adelie.defences.adelie.fillers import Fillers
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.busy import CALLED, BusyLoop
from adelie.experiments.programs import compile_static, parse_counters
from adelie.results.schema import Clock, Point, Variant
from adelie.testbed.moving import moving, read_stats


class Idle(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._caller = compile_static(self.folder / "caller.c", self.scratch)
        self._loop = BusyLoop(self.testbed, self.option("counted_milliseconds"), self.scratch)
        self._fillers = Fillers(self.testbed, self.option("idle_modules"), self.scratch / "idle")

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._guest_caller = self.testbed.server.put(self._caller)
        if clock == "icount":
            if kernel == "kaslr":
                self._fillers.load()
            self._loop.set_up()

    def select(self, variant: Variant) -> None:
        self._period_ms = int(variant.options.get("period", 0)) or None
        self._dormancy = bool(variant.options.get("dormancy", True))

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        return self._count() if clock == "icount" else self._listen()

    def _count(self) -> dict[str, float]:
        server, milliseconds = self.testbed.server, self.option("counted_milliseconds")
        with moving(server, self._fillers.names, self._period_ms, dormancy=self._dormancy):
            server.run(["sleep", "0.1"], check=True)
            extra = self._loop.run(milliseconds)["extra"]
        return {"taken": 100 * extra / (1e6 * milliseconds)}

    def _listen(self) -> dict[str, float]:
        server, milliseconds = self.testbed.server, self.option("milliseconds")
        if self.testbed.provenance().cpus < 2:
            raise SampleError("the server has no second CPU to leave idle: raise SERVER_CPUS")

        def rounds() -> int:
            return read_stats(server)["barriers"] if self._period_ms else 0

        with moving(server, [CALLED], self._period_ms):
            before, start = rounds(), time.monotonic()
            output = server.run([self._guest_caller, str(milliseconds)], check=True).stdout
            each_second = (rounds() - before) / (time.monotonic() - start)
        interrupts = parse_counters(output, ["interrupts"], "the caller")["interrupts"]
        return {"interrupts": 1000 * interrupts / milliseconds, "rounds": each_second}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        counted = self.option("counted_milliseconds") / 500
        return counted if clock == "icount" else 1 + self.option("milliseconds") / 1000


EXPERIMENT = Idle
