# SPDX-License-Identifier: GPL-2.0-only
"""MOVE: what a move takes from a program that wants the whole CPU."""

from collections.abc import Sequence

from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.fillers import Fillers, filler_names, most_fillers
from adelie.experiments.programs import compile_static, parse_counters
from adelie.experiments.randmod import moving
from adelie.results.schema import Clock, Point, Value


def _module_names(modules: Value) -> list[str]:
    return [modules] if isinstance(modules, str) else filler_names(int(modules))


class Move(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "busy.c", self.scratch)
        self._fillers = Fillers(self.testbed, most_fillers(self.plan), self.scratch / "move")

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._fillers.load()
        self._guest_program = self.testbed.server.put(self._program)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        names, period_ms = _module_names(point["modules"]), int(point["period"])
        # The timer's ticks, and whatever else the idle system does. The least is the truest.
        at_rest = min(self._busy([], None)["extra"] for _ in range(2))
        one, ours = self._busy(_module_names(1), period_ms), self._busy(names, period_ms)

        def per_move(counts: dict[str, int]) -> float:
            if not counts["moves"]:
                raise SampleError("nothing moved during the busy loop")
            return (counts["extra"] - at_rest) / counts["moves"]

        return {
            "instructions": per_move(ours),
            "growth": per_move(ours) / per_move(one),
            "flushes": ours["flushes"] * len(names) / ours["moves"],
        }

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 1 + self.option("milliseconds") / 150

    def _busy(self, names: Sequence[str], period_ms: int | None) -> dict[str, int]:
        server = self.testbed.server
        command = [self._guest_program, str(self.option("milliseconds") * 1_000_000)]
        with moving(server, names, period_ms):
            done = server.run(command, timeout=300)
        if done.status:
            raise SampleError(done.stderr.strip())
        return parse_counters(done.stdout, ["extra", "moves", "flushes"], "the busy loop")


EXPERIMENT = Move
