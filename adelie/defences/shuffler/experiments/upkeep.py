# SPDX-License-Identifier: GPL-2.0-only
"""UPKEEP: what it costs to start shuffled, to sit idle, and to dispatch by computed goto."""

import os
import statistics
import subprocess
import time
from collections.abc import Sequence

from adelie.defences.shuffler import nginx
from adelie.defences.shuffler.build import build_shuffler
from adelie.defences.shuffler.launch import Shuffling
from adelie.defences.shuffler.native import command_for, run_in_turns
from adelie.defences.shuffler.userland import build_program
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Clock, Point, Variant
from adelie.tools import tools


def start_ms(how: Shuffling | None) -> float:
    """Of Debian's ls, with its three libraries, until it has ended."""
    command = command_for([tools().root / "usr/bin/ls", "-d", "/"], how)
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True)
    if (done.returncode, done.stdout) != (0, b"/\n"):
        raise SampleError(f"ls did not run: {done.stderr.decode(errors='replace').strip()}")
    return 1000 * (time.perf_counter() - start)


def _way(variant: Variant) -> Shuffling | None:
    period = variant.options.get("period")
    return Shuffling(int(period), stats=True) if period else None


class Upkeep(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        build_shuffler()
        self._nginx = build_program("nginx") / "nginx"
        source, self._dispatch = self.folder / "dispatch.c", self.scratch / "dispatch"
        tools().run(
            ["gcc", "-O2", "-Wall", "-s", "-o", self._dispatch, source],
            failure=f"Cannot compile {source}.",
        )

    def set_up(self, kernel: str, clock: Clock) -> None:
        start_ms(Shuffling())  # The first analysis is not part of the time.

    def measure_together(self, variants: Sequence[Variant]) -> None:
        outcomes = run_in_turns([self._dispatch], list(map(_way, variants)), timeout=120)
        if len({outcome.output for outcome in outcomes}) > 1:
            raise SampleError("dispatch did not give its native output")
        self._seconds = {v.name: o.seconds for v, o in zip(variants, outcomes, strict=True)}

    def select(self, variant: Variant) -> None:
        self._variant = variant

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        how, cpus = _way(self._variant), sorted(os.sched_getaffinity(0))
        return {
            "start": statistics.median(start_ms(how) for _ in range(self.option("starts"))),
            "idle": 100 * nginx.idle_share(self._nginx, how, cpus, self.option("idle_seconds")),
            "dispatch": self._seconds[self._variant.name],
        }

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("idle_seconds") + self.option("starts") / 50 + 2


EXPERIMENT = Upkeep
