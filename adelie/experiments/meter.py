# SPDX-License-Identifier: GPL-2.0-only
"""What the server did during a sample: how long it was, how busy, and how many moves it made."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adelie.core.paths import data_dir
from adelie.experiments.base import SampleError
from adelie.experiments.programs import compile_static, parse_counters
from adelie.testbed import Guest

_MOVES = "moves."


def build_meter(folder: Path) -> Path:
    return compile_static(data_dir("benchmark") / "meter.c", folder)


@dataclass(frozen=True)
class Window:
    seconds: float
    cpu_percent: float
    """Of all the server's CPUs together."""
    moves: dict[str, int]


@dataclass(frozen=True)
class Reading:
    clock_ns: int
    idle_ns: int
    cpus: int
    moves: dict[str, int]

    def since(self, earlier: "Reading") -> Window:
        elapsed_ns = self.clock_ns - earlier.clock_ns
        if elapsed_ns <= 0:
            raise SampleError("the server's clock did not advance")
        idle = (self.idle_ns - earlier.idle_ns) / (elapsed_ns * self.cpus)
        return Window(
            seconds=elapsed_ns / 1e9,
            # Idle time comes in steps of 10 ms, so it can exceed the window by a little.
            cpu_percent=100 * max(0.0, 1 - idle),
            moves={name: count - earlier.moves[name] for name, count in self.moves.items()},
        )


def parse_reading(output: str, modules: Sequence[str]) -> Reading:
    required = ["clock_ns", "idle_ns", "cpus", *(_MOVES + name for name in modules)]
    counters = parse_counters(output, required, "the meter")
    moves = {name: counters[_MOVES + name] for name in modules}
    return Reading(counters["clock_ns"], counters["idle_ns"], counters["cpus"], moves)


class Meter:
    """The program from `build_meter`, installed on a server for as long as its boot lasts."""

    def __init__(self, server: Guest, program: Path) -> None:
        self._server = server
        self._path = server.put(program)

    def read(self, modules: Sequence[str] = ()) -> Reading:
        """This fails if one of the modules is not loaded, or runs at home."""
        return parse_reading(self._server.run([self._path, *modules], check=True).stdout, modules)
