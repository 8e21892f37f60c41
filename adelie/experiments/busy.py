# SPDX-License-Identifier: GPL-2.0-only
"""A busy loop that counts the instructions which moves take from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adelie.core.paths import data_dir
from adelie.experiments.base import SampleError
from adelie.experiments.programs import compile_static, parse_counters
from adelie.testbed import Testbed
from adelie.testbed.moving import moving

CALLED = "e1000"
_WARM_UP_MS = 100


@dataclass(frozen=True)
class Cost:
    instructions: float
    """For each move."""
    flushes: float
    """For each round of moves."""


class BusyLoop:
    def __init__(self, testbed: Testbed, milliseconds: int, scratch: Path) -> None:
        self._testbed, self._milliseconds = testbed, milliseconds
        self._program = compile_static(data_dir("benchmark") / "move/busy.c", scratch)

    def set_up(self) -> None:
        self._guest_program = self._testbed.server.put(self._program)
        # Or the journal's commit, a million instructions, or what else follows a boot would fall
        # into some loop. An idle guest's clock leaps, so this is no wait.
        self._testbed.server.run("sync; sleep 10", check=True)

    def at_rest(self, period_ms: int) -> int:
        """The timer's ticks, the calls, and whatever else goes on. The least is the truest."""
        return min(self.run(period_ms)["extra"] for _ in range(2))

    def cost(self, names: Sequence[str], period_ms: int, at_rest: int) -> Cost:
        with moving(self._testbed.server, names, period_ms, dormancy=list(names) == [CALLED]):
            # What follows the loading of randmod, and the first spare stack, are no part of a move.
            self.run(period_ms, _WARM_UP_MS)
            counts = self.run(period_ms)
        if not counts["moves"]:
            raise SampleError("nothing moved during the busy loop")
        instructions = (counts["extra"] - at_rest) / counts["moves"]
        return Cost(instructions, counts["flushes"] * len(names) / counts["moves"])

    def run(self, period_ms: int, milliseconds: int = 0) -> dict[str, int]:
        """With two calls in each period."""
        milliseconds = milliseconds or self._milliseconds
        parts = 2 * milliseconds // period_ms
        command = [self._guest_program, str(milliseconds * 1_000_000), str(parts)]
        done = self._testbed.server.run(command, timeout=300)
        if done.status:
            raise SampleError(done.stderr.strip())
        return parse_counters(done.stdout, ["extra", "moves", "flushes"], "the busy loop")
