# SPDX-License-Identifier: GPL-2.0-only
"""MOVE: what a move takes from a program that wants the whole CPU."""

from collections.abc import Sequence

from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.programs import compile_static, parse_counters
from adelie.experiments.randmod import moving
from adelie.results.schema import Clock, Point, Value

_KERNEL = "kaslr"
_TEMPLATE = "filler_xxx"


def _module_names(modules: Value) -> list[str]:
    if isinstance(modules, str):
        return [modules]
    return [_TEMPLATE.replace("xxx", f"{number:03}") for number in range(int(modules))]


class Move(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "busy.c", self.scratch)
        template = self.testbed.build_module(self.folder / "driver", _KERNEL)[0].read_bytes()
        most = max(p["modules"] for p in self.plan.points() if isinstance(p["modules"], int))
        self._fillers = self.scratch / "fillers"
        self._fillers.mkdir()
        # A name of the same length changes no offset in the file, and saves a build.
        for name in _module_names(most):
            renamed = template.replace(_TEMPLATE.encode(), name.encode())
            (self._fillers / f"{name}.ko").write_bytes(renamed)

    def set_up(self, kernel: str, clock: Clock) -> None:
        server = self.testbed.server
        load = 'for module in "$1"/*.ko; do insmod "$module"; done'
        server.run(["sh", "-ec", load, "sh", server.put(self._fillers)], timeout=300, check=True)
        self._guest_program = server.put(self._program)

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
