# SPDX-License-Identifier: GPL-2.0-only
"""The system-call microbenchmarks of benchmark/syscalls/calls.c."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from adelie.core.paths import data_dir
from adelie.experiments.programs import clock_argument, compile_static, read_costs
from adelie.results.schema import Clock
from adelie.testbed import Guest

_NAMES = """getppid read_small read_big write_small write_big map fault fork switch socket
    select poll epoll"""
_WARM_UP_BATCHES = 3


class Calls:
    def __init__(self, scratch: Path) -> None:
        self._program = compile_static(data_dir("benchmark") / "syscalls/calls.c", scratch)

    def set_up(self, server: Guest) -> None:
        self._server, self._in_guest = server, server.put(self._program)

    def measure(
        self, clock: Clock, batches: int = _WARM_UP_BATCHES, through: Sequence[str] = ()
    ) -> dict[str, float]:
        """Each call's cost and their geometric mean. `through` is a command that runs another."""
        command = [*through, self._in_guest, clock_argument(clock), str(batches)]
        costs = read_costs(self._server, command, _NAMES.split(), 60 + batches)
        return {**costs, "mean": geometric_mean(costs.values())}
