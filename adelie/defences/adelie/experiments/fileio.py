# SPDX-License-Identifier: GPL-2.0-only
"""FILEIO: sysbench's random and sequential reads of files that are cached."""

from adelie.core.cache import MIB
from adelie.experiments.base import Experiment, Started
from adelie.experiments.sysbench import parse_reads, run_sysbench
from adelie.results.schema import Clock, Point

_BLOCK_BYTES = 16384  # sysbench's default
_MODES = {"random": "rndrd", "sequential": "seqrd"}


class FileIo(Experiment):
    def set_up(self, kernel: str, clock: Clock) -> None:
        # It syncs each file, so nothing is left to be written during a sample.
        command = ["sysbench", *self._files(), "prepare"]
        self.testbed.server.run(command, timeout=120 + self.option("total_mib"), check=True)
        self._run("random", ["--time=0", "--events=2000"], lambda: None)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        rate = self._run(str(point["reads"]), [f"--time={self.option('seconds')}"], started)
        return {"throughput": rate * _BLOCK_BYTES / MIB}

    def make_requests(self, point: Point, count: int) -> None:
        self._run(str(point["reads"]), ["--time=0", f"--events={count}"], lambda: None)

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 0.5 + self.option("seconds")

    def set_up_seconds(self) -> float:
        return 1.5 + self.option("total_mib") / 30

    def disk_bytes(self) -> int:
        return self.option("total_mib") * MIB

    def _files(self) -> list[str]:
        return [
            "fileio",
            f"--file-num={self.option('files')}",
            f"--file-total-size={self.option('total_mib')}M",
            f"--file-block-size={_BLOCK_BYTES}",
        ]

    def _run(self, reads: str, limit: list[str], started: Started) -> float:
        arguments = [*self._files(), f"--file-test-mode={_MODES[reads]}", *limit]
        timeout = 120 + self.option("seconds")
        return parse_reads(run_sysbench(self.testbed.server, arguments, started, timeout))


EXPERIMENT = FileIo
