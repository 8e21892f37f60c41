# SPDX-License-Identifier: GPL-2.0-only
"""APACHE: static files served through a moving network driver."""

from contextlib import suppress
from pathlib import Path

from adelie.core.errors import AdelieError
from adelie.experiments.ab import MAX_CONCURRENCY, run_ab
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.httpd import serve, url
from adelie.results.schema import Clock, Plan, Point
from adelie.testbed import Testbed

_EMULATED_PER_SECOND = 100


class Apache(Experiment):
    def __init__(self, plan: Plan, testbed: Testbed, scratch: Path) -> None:
        super().__init__(plan, testbed, scratch)
        self._sizes = sorted({int(point["file_size"]) for point in plan.points()})
        self._most_concurrent = max(int(point["concurrency"]) for point in plan.points())
        if self._most_concurrent > MAX_CONCURRENCY:
            raise AdelieError(
                f"ab cannot make {self._most_concurrent} requests at once.",
                f"Keep CONCURRENCY in config.py at or below {MAX_CONCURRENCY}.",
            )
        if 0 < self.option("requests") < self._most_concurrent:
            raise AdelieError(
                f"NUM_REQ is {self.option('requests')}, which is too few to make "
                f"{self._most_concurrent} requests at once.",
                "Raise NUM_REQ or lower CONCURRENCY in config.py.",
            )

    def set_up(self, kernel: str, clock: Clock) -> None:
        self.testbed.server.run(["modprobe", "--all", *self.plan.modules], check=True)
        serve(self.testbed, self._sizes, 1 if clock == "events" else self._most_concurrent)
        if clock == "events":
            return
        size = self._sizes[-1]
        # Whatever goes wrong here will fail the samples too, and be recorded with them.
        with suppress(SampleError):
            run_ab(
                self.testbed.client,
                url(self.testbed, size),
                size,
                concurrency=self._most_concurrent,
                seconds=self.option("seconds"),
            )

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        size = int(point["file_size"])
        report = run_ab(
            self.testbed.client,
            url(self.testbed, size),
            size,
            concurrency=int(point["concurrency"]),
            seconds=self.option("seconds"),
            requests=self.option("requests"),
            started=started,
        )
        return {"throughput": report.per_second}

    def make_requests(self, point: Point, count: int) -> None:
        size, client = int(point["file_size"]), self.testbed.client
        run_ab(client, url(self.testbed, size), size, concurrency=1, seconds=0, requests=count)

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("requests") / _EMULATED_PER_SECOND or self.option("seconds")


EXPERIMENT = Apache
