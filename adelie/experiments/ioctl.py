# SPDX-License-Identifier: GPL-2.0-only
"""IOCTL: a driver call that does nothing, which is the worst case for the wrappers."""

from collections.abc import Sequence

from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.programs import compile_static, parse_counters
from adelie.results.schema import Clock, Point

_WARM_UP_MS = 200


def _counts(output: str, total: str) -> tuple[int, int]:
    counters = parse_counters(output, ["calls", total], "the ioctl loop")
    if not counters["calls"] or not counters[total]:
        raise SampleError("the ioctl loop measured nothing")
    return counters["calls"], counters[total]


def parse_throughput(output: str) -> float:
    """Millions of calls a second."""
    calls, elapsed_ns = _counts(output, "elapsed_ns")
    return 1000 * calls / elapsed_ns


def parse_instructions(output: str) -> float:
    """Instructions a call, from the loop in user space and back."""
    calls, instructions = _counts(output, "instructions")
    return instructions / calls


class NullIoctl(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "loop.c", self.scratch)
        self._drivers = {
            kernel: self.testbed.build_module(self.folder / "driver", kernel)[0]
            for kernel in kernels
        }

    def set_up(self, kernel: str, clock: Clock) -> None:
        server = self.testbed.server
        server.run(["insmod", server.put(self._drivers[kernel])], check=True)
        self._guest_program = server.put(self._program)
        if clock == "wall":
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
        return self.testbed.server.run([self._guest_program, mode, str(amount)], check=True).stdout


EXPERIMENT = NullIoctl
