# SPDX-License-Identifier: GPL-2.0-only
"""MYSQL: a database that is reached through a moving NIC driver, and kept behind a moving NVMe one.

The transactions only read, so every variant meets the same tables and none can deadlock.
"""

import secrets
from contextlib import suppress
from pathlib import Path

from adelie.core.cache import MIB
from adelie.core.errors import AdelieError
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.sysbench import parse_transactions, run_sysbench
from adelie.results.schema import Clock, Plan, Point
from adelie.testbed import Testbed

MAX_CONCURRENCY = 256  # Each connection takes about a megabyte in both guests.

_BYTES_PER_ROW = 260
_EMULATED_ROWS_PER_SECOND = 4000


class Oltp(Experiment):
    def __init__(self, plan: Plan, testbed: Testbed, scratch: Path) -> None:
        super().__init__(plan, testbed, scratch)
        self._most_concurrent = max(int(point["concurrency"]) for point in plan.points())
        timed = any(series.times_a_guest for series in plan.series)
        self._rows = self.option("tables") * self.option("rows" if timed else "counted_rows")
        if self._most_concurrent > MAX_CONCURRENCY:
            raise AdelieError(
                f"MYSQL cannot make {self._most_concurrent} connections at once.",
                f"Keep CONCURRENCY in config.py at or below {MAX_CONCURRENCY}, or leave MYSQL out.",
            )

    def set_up(self, kernel: str, clock: Clock) -> None:
        server = self.testbed.server
        prefix = "counted_" * (clock == "events")
        self._table_rows = self.option(f"{prefix}rows")
        sizes = [self.option(f"{prefix}cache_mib"), self._most_concurrent]
        sizes += [self.option("tables"), self._table_rows]
        self.password = secrets.token_hex(16)
        access = [self.testbed.server_address(), self.password]
        command = ["sh", server.put(self.folder / "serve.sh"), *access, *map(str, sizes)]
        server.run(command, timeout=20 * self.set_up_seconds(), check=True)
        if clock == "events":
            return
        # Whatever goes wrong here will fail the samples too, and be recorded with them.
        with suppress(SampleError):
            self._run(self._most_concurrent, lambda: None)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        return {"throughput": self._run(int(point["concurrency"]), started)}

    def make_requests(self, point: Point, count: int) -> None:
        self._run(1, lambda: None, count)

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("seconds") + 0.5 + int(point["concurrency"]) / 10

    def set_up_seconds(self) -> float:
        return 8 + self.option("seconds") + self._rows / _EMULATED_ROWS_PER_SECOND

    def disk_bytes(self) -> int:
        return 200 * MIB + self._rows * _BYTES_PER_ROW

    def _run(self, threads: int, started: Started, count: int = 0) -> float:
        arguments = [
            "oltp_read_only",
            f"--mysql-host={self.testbed.server_address()}",
            f"--mysql-password={self.password}",
            f"--tables={self.option('tables')}",
            f"--table-size={self._table_rows}",
            f"--threads={threads}",
            f"--time={0 if count else self.option('seconds')}",
            f"--events={count}",
            "--rand-type=uniform",
        ]
        timeout = 120 + 2 * threads + self.option("seconds") + count
        return parse_transactions(run_sysbench(self.testbed.client, arguments, started, timeout))


EXPERIMENT = Oltp
