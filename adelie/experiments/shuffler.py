# SPDX-License-Identifier: GPL-2.0-only
"""SHUFFLER: what it costs real programs to keep moving. It runs on the host, with no guest."""

import math
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from adelie import cache, process
from adelie.build.shuffler import build_shuffler
from adelie.build.userland import build_program
from adelie.errors import AdelieError
from adelie.experiments import nginx
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.native import PHASES, Outcome, Stats, run_timed
from adelie.paths import data_dir
from adelie.results.schema import MEMORY, SHUFFLE_PHASES, Breakdown, Clock, Point, Variant
from adelie.shuffle import Shuffling

PROGRAMS = ("sqlite", "lua", "bzip2", "duktape")
Rounds = Callable[[int], list[str | Path]]
"""The command that does so many rounds of work. Each round prints the same."""

_THREADS_A_CORE = (1, 4)
_PINNED_A_CORE = (1, 2)
_SPREAD_A_CORE = (1, 3)
_TRANSACTIONS_A_ROUND = 4000
_SPARE = 1.15  # The run that is timed may be faster than those that set its length.


def rounds_of(name: str, scratch: Path) -> Rounds:
    program, inputs = build_program(name) / name, data_dir("benchmark") / "shuffler"
    if name == "lua":
        return lambda count: [program, inputs / "rounds.lua", str(count)]
    if name == "duktape":
        return lambda count: [program, *[inputs / "round.js"] * count]
    if name == "sqlite":
        script = "\n" + (inputs / "round.sql").read_text()  # With a - in front, it is an option.
        return lambda count: [program, "-bail", "-init", os.devnull, ":memory:", *[script] * count]
    text = scratch / "text"
    text.write_bytes((build_program("sqlite") / "sqlite3.c").read_bytes()[: 2 * cache.MIB])
    return lambda count: [program, "--stdout", *[text] * count]


def build_transactions(scratch: Path) -> Path:
    sqlite, program = build_program("sqlite"), scratch / "transactions"
    sources = [data_dir("benchmark") / "shuffler/transactions.c", sqlite / "sqlite3.o"]
    process.run(
        ["gcc", "-O2", "-Wall", "-static-pie", "-I", sqlite, "-o", program, *sources, "-lm"],
        failure=f"Cannot compile {sources[0]}.",
        next_step="Fix the error above.",
    )
    return program


def transactions(program: Path, threads: int, count: int) -> list[str | Path]:
    return [program, str(threads), str(_TRANSACTIONS_A_ROUND), str(count)]


@dataclass(frozen=True)
class Work:
    """So many rounds that a native run lasts long enough, and what one of them prints."""

    command: list[str | Path]
    count: int
    output: bytes
    timeout: float

    @classmethod
    def lasting(cls, rounds: Rounds, seconds: float) -> "Work":
        tries = [run_timed(rounds(1), None, timeout=120) for _ in range(3)]
        count = math.ceil(_SPARE * seconds / min(each.seconds for each in tries))
        return cls(rounds(count), count, tries[0].output, 120 + 20 * seconds)

    def run(self, shuffling: Shuffling | None) -> Outcome:
        outcome = run_timed(self.command, shuffling, self.timeout)
        if not self.output or outcome.output != self.output * self.count:
            raise SampleError(f"{Path(self.command[0]).name} did not give its native output")
        return outcome


def _share(stats: Sequence[Stats], name: str) -> float:
    return statistics.fmean([100 * each[name] / each["elapsed_us"] for each in stats] or [0])


class Shuffler(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        build_shuffler()
        process.which("wrk")
        process.side_by_side([partial(build_program, name) for name in (*PROGRAMS, "nginx")])
        self._cpus = sorted(os.sched_getaffinity(0))
        self._transactions = build_transactions(self.scratch)
        self._work: dict[str, Work] = {}

    def set_up(self, kernel: str, clock: Clock) -> None:
        if self._work:
            return
        try:
            for name in PROGRAMS:
                self._work[name] = Work.lasting(
                    rounds_of(name, self.scratch), self.option("seconds")
                )
            for each in _THREADS_A_CORE:
                rounds = partial(transactions, self._transactions, each * len(self._cpus))
                self._work[f"threads{each}"] = Work.lasting(rounds, self.option("server_seconds"))
        except SampleError as error:
            raise AdelieError(
                f"A program fails even when it is not shuffled: {error}.",
                "Remove programs/ from the cache, and try again.",
            ) from error

    def select(self, variant: Variant) -> None:
        period, plain = variant.options.get("period"), bool(variant.options.get("unencrypted"))
        self._how = None if period is None else Shuffling(int(period), True, unencrypted=plain)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        self._breakdown: Breakdown = {}
        return self._programs() | self._threads() | self._nginx()

    def _note(self, name: str, peak_mib: float, stats: Stats | None) -> None:
        memory = self._breakdown[f"{name}, {MEMORY}"] = {"peak": peak_mib}
        if stats:
            memory["code"] = stats["code_bytes"] / cache.MIB
        if stats and stats["shuffles"]:
            self._breakdown[f"{name}, {SHUFFLE_PHASES}"] = {
                phase: stats[f"{phase}_us"] / stats["shuffles"] / 1000
                for phase in (*PHASES, "paused")
            }

    def _programs(self) -> dict[str, float]:
        outcomes = {name: self._work[name].run(self._how) for name in PROGRAMS}
        values = {name: 1000 * o.seconds / self._work[name].count for name, o in outcomes.items()}
        for name, outcome in outcomes.items():
            self._note(name, outcome.peak_mib, outcome.stats)
        stats = [outcome.stats for outcome in outcomes.values() if outcome.stats]
        phases = self._breakdown.get(f"sqlite, {SHUFFLE_PHASES}", {})
        return values | {
            "mean": statistics.geometric_mean(values.values()),
            "cpu": _share(stats, "cpu_us"),
            "paused": _share(stats, "paused_us"),
            "shuffle": sum(phases.get(phase, 0) for phase in PHASES),
            "memory": outcomes["sqlite"].peak_mib,
        }

    def _threads(self) -> dict[str, float]:
        values = {}
        for each in _THREADS_A_CORE:
            work = self._work[f"threads{each}"]
            done = work.count * each * len(self._cpus) * _TRANSACTIONS_A_ROUND
            values[f"threads{each}"] = done / work.run(self._how).seconds
        return values

    def _nginx(self) -> dict[str, float]:
        """Pinned, it has half the cores and wrk the others. Spread, they share all."""
        cpus, half, values = self._cpus, max(1, len(self._cpus) // 2), {}
        cases = {f"pinned{n}": (n * half, cpus[:half], cpus[-half:]) for n in _PINNED_A_CORE}
        cases |= {f"spread{n}": (n * len(cpus), cpus, cpus) for n in _SPREAD_A_CORE}
        for name, case in cases.items():
            load = nginx.Load(*case, self.option("connections"), self.option("server_seconds"))
            served = nginx.serve(build_program("nginx") / "nginx", self._how, load)
            values[name] = served.per_second
            if name == "pinned1":
                self._note("nginx", served.peak_mib, next(iter(served.stats), None))
        return values

    def break_down(self, clock: Clock, variant: Variant, point: Point) -> Breakdown:
        return self._breakdown

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        servers = len(_THREADS_A_CORE + _PINNED_A_CORE + _SPREAD_A_CORE)
        seconds = len(PROGRAMS) * self.option("seconds") + servers * self.option("server_seconds")
        return 1.2 * seconds

    def disk_bytes(self) -> int:
        return cache.GIB // 2


EXPERIMENT = Shuffler
