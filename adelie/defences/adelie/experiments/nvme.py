# SPDX-License-Identifier: GPL-2.0-only
"""NVME: the smallest direct reads, so that the driver's share of each is as large as it can be."""

from collections.abc import Sequence

from adelie.core.cache import MIB
from adelie.experiments.base import Experiment, Started
from adelie.experiments.programs import compile_static, parse_rate
from adelie.results.schema import Clock, Point

_FILE = "nvme.data"
_WARM_UP_MS = 300


class DirectReads(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "reread.c", self.scratch)

    def set_up(self, kernel: str, clock: Clock) -> None:
        server = self.testbed.server
        # ext4 would answer for a hole by itself.
        write = ["dd", "if=/dev/urandom", f"of={_FILE}", "bs=4096", "count=1"]
        server.run(write, check=True)
        self._guest_program = server.put(self._program)
        server.run(["sync"], check=True)
        self._read("time", _WARM_UP_MS)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        output = self._read("time", self.option("milliseconds"))
        return {"throughput": parse_rate(output, "bytes", "the read loop") / MIB}

    def make_requests(self, point: Point, count: int) -> None:
        self._read("count", count)

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("milliseconds") / 1000

    def _read(self, mode: str, amount: int) -> str:
        command = [self._guest_program, _FILE, mode, str(amount)]
        return self.testbed.server.run(command, timeout=300, check=True).stdout


EXPERIMENT = DirectReads
