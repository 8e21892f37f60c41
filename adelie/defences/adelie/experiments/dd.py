# SPDX-License-Identifier: GPL-2.0-only
"""DD: reads from the page cache, which keep the CPU in ext4 and the VFS."""

import math
import re

from adelie.core.cache import MIB
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Clock, Point

_FILE = "dd.data"
_MOST_COUNTED = 50_000
_REPORT = re.compile(
    r"^(\d+) bytes .*copied, (\d+(?:\.\d+)?(?:e-\d\d)?) s, \S+ \S*B/s\n", re.MULTILINE | re.ASCII
)
_PASSES = 'for _ in $(seq "$1"); do LC_ALL=C dd if="$2" of=/dev/null bs="$3" count="$4"; done'


def parse_seconds(output: str, passes: int, bytes_each: int) -> float:
    """The time that all passes took together."""
    reports = _REPORT.findall(output)
    if len(reports) != passes:
        raise SampleError(f"dd's output is empty or cut: it has {len(reports)} of {passes} reports")
    for copied, _ in reports:
        if int(copied) != bytes_each:
            raise SampleError(f"dd read {copied} bytes, not {bytes_each}")
    if seconds := sum(float(seconds) for _, seconds in reports):
        return seconds
    raise SampleError("dd took no time")


class CachedReads(Experiment):
    def set_up(self, kernel: str, clock: Clock) -> None:
        size = self.option("counted_mib" if clock == "events" else "file_mib")
        write = ["dd", "if=/dev/zero", f"of={_FILE}", "bs=1M", f"count={size}", "conv=fsync"]
        self.testbed.server.run(write, timeout=60 + size, check=True)
        self._read(1, 64 << 10, size * 16)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        block, total = int(point["block_size"]), self._bytes(point)
        passes = math.ceil(total / (self.option("file_mib") * MIB))
        blocks = total // passes // block
        started()
        seconds = self._read(passes, block, blocks)
        return {"throughput": passes * blocks * block / MIB / seconds}

    def make_requests(self, point: Point, count: int) -> None:
        self._read(1, int(point["block_size"]), count)

    def counted_requests(self, point: Point) -> int:
        """Few enough for one pass, so that two runs differ in nothing but reads."""
        return min(self.option("counted_mib") * MIB // int(point["block_size"]) // 2, _MOST_COUNTED)

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        total = self._bytes(point)
        return total / 500e6 + total / int(point["block_size"]) / 100e3

    def disk_bytes(self) -> int:
        return self.option("file_mib") * MIB

    def _bytes(self, point: Point) -> int:
        return min(self.option("reads") * int(point["block_size"]), self.option("most_mib") * MIB)

    def _read(self, passes: int, block: int, blocks: int) -> float:
        command = ["sh", "-ec", _PASSES, "sh", *map(str, [passes, _FILE, block, blocks])]
        done = self.testbed.server.run(command, timeout=60 * (1 + passes), check=True)
        return parse_seconds(done.stderr, passes, block * blocks)


EXPERIMENT = CachedReads
