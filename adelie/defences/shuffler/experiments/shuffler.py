# SPDX-License-Identifier: GPL-2.0-only
"""SHUFFLER: what it costs real programs to keep moving. It runs on the host, with no guest."""

import math
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from adelie.core import cache, process
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.defences.shuffler import nginx
from adelie.defences.shuffler.build import build_shuffler
from adelie.defences.shuffler.launch import Shuffling
from adelie.defences.shuffler.native import PHASES, Outcome, Stats, run_in_turns
from adelie.defences.shuffler.userland import build_program, build_python
from adelie.defences.shuffler.wholes import MEMORY, SHUFFLE_PHASES
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Breakdown, Clock, Point, Variant
from adelie.tools import tools

_FROM_SOURCE = ("sqlite", "lua", "bzip2", "duktape")
PROGRAMS = (*_FROM_SOURCE, "cpython", "perl")
Rounds = Callable[[int], list[str | Path]]
"""The command that does so many rounds of work. Each round prints the same."""

_THREADS_A_CORE = (1, 4)
_PINNED_A_CORE = (1, 2)
_SPREAD_A_CORE = (1, 3)
_TRANSACTIONS_A_ROUND = 4000
_SPARE = 1.15  # The run that is timed may be faster than those that set its length.


def rounds_of(name: str, scratch: Path) -> Rounds:
    inputs = data_dir("benchmark") / "shuffler"
    if name == "perl":
        return lambda count: [tools().root / "usr/bin/perl", inputs / "rounds.pl", str(count)]
    if name == "cpython":
        python = build_python(scratch)
        return lambda count: [python, "-BPsS", inputs / "rounds.py", str(count)]
    program = build_program(name) / name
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
    tools().run(
        ["gcc", "-O2", "-Wall", "-static-pie", "-I", sqlite, "-o", program, *sources, "-lm"],
        failure=f"Cannot compile {sources[0]}.",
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
        tries = run_in_turns(rounds(1), [None] * 3, timeout=120)
        count = math.ceil(_SPARE * seconds / min(each.seconds for each in tries))
        return cls(rounds(count), count, tries[0].output, 120 + 20 * seconds)

    def run(self, ways: Sequence[Shuffling | None]) -> list[Outcome]:
        outcomes = run_in_turns(self.command, ways, self.timeout)
        if not self.output or any(each.output != self.output * self.count for each in outcomes):
            raise SampleError(f"{Path(self.command[0]).name} did not give its native output")
        return outcomes


@dataclass
class _Sample:
    """What one variant has given so far"""

    how: Shuffling | None
    values: dict[str, float] = field(default_factory=dict)
    breakdown: Breakdown = field(default_factory=dict)

    @classmethod
    def of(cls, variant: Variant) -> "_Sample":
        period, plain = variant.options.get("period"), bool(variant.options.get("unencrypted"))
        return cls(None if period is None else Shuffling(int(period), True, unencrypted=plain))

    def note(self, name: str, peak_mib: float, stats: Stats | None) -> None:
        memory = self.breakdown[f"{name}, {MEMORY}"] = {"peak": peak_mib}
        if stats:
            memory["code"] = stats["code_bytes"] / cache.MIB
        if stats and stats["shuffles"]:
            self.breakdown[f"{name}, {SHUFFLE_PHASES}"] = {
                phase: stats[f"{phase}_us"] / stats["shuffles"] / 1000
                for phase in (*PHASES, "paused")
            }

    def sum_up(self, outcomes: Sequence[Outcome]) -> None:
        """From the outcome of each of PROGRAMS."""
        phases = self.breakdown.get(f"sqlite, {SHUFFLE_PHASES}", {})
        self.values |= {
            "mean": statistics.geometric_mean(self.values[name] for name in PROGRAMS),
            "cpu": _share(outcomes, "cpu_us"),
            "paused": _share(outcomes, "paused_us"),
            "shuffle": sum(phases.get(phase, 0) for phase in PHASES),
            "memory": self.breakdown[f"sqlite, {MEMORY}"]["peak"],
        }


def _share(outcomes: Sequence[Outcome], name: str) -> float:
    """In percent of the time in which they ran. `elapsed_us` would include the others' turns."""
    return statistics.fmean(o.stats[name] / 1e4 / o.seconds if o.stats else 0 for o in outcomes)


class Shuffler(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        build_shuffler()
        tools("checks")
        tools("cpython")
        process.side_by_side([partial(build_program, name) for name in (*_FROM_SOURCE, "nginx")])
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

    def measure_together(self, variants: Sequence[Variant]) -> None:
        self._samples = {variant.name: _Sample.of(variant) for variant in variants}
        for part in (self._programs, self._threads, self._nginx):
            part(list(self._samples.values()))

    def _programs(self, samples: Sequence[_Sample]) -> None:
        runs = [self._work[name].run([sample.how for sample in samples]) for name in PROGRAMS]
        for sample, *outcomes in zip(samples, *runs, strict=True):
            for name, outcome in zip(PROGRAMS, outcomes, strict=True):
                sample.values[name] = 1000 * outcome.seconds / self._work[name].count
                sample.note(name, outcome.peak_mib, outcome.stats)
            sample.sum_up(outcomes)

    def _threads(self, samples: Sequence[_Sample]) -> None:
        for each in _THREADS_A_CORE:
            work = self._work[f"threads{each}"]
            done = work.count * each * len(self._cpus) * _TRANSACTIONS_A_ROUND
            outcomes = work.run([sample.how for sample in samples])
            for sample, outcome in zip(samples, outcomes, strict=True):
                sample.values[f"threads{each}"] = done / outcome.seconds

    def _nginx(self, samples: Sequence[_Sample]) -> None:
        """Pinned, it has half the cores and wrk the others. Spread, they share all."""
        cpus, half = self._cpus, max(1, len(self._cpus) // 2)
        cases = {f"pinned{n}": (n * half, cpus[:half], cpus[-half:]) for n in _PINNED_A_CORE}
        cases |= {f"spread{n}": (n * len(cpus), cpus, cpus) for n in _SPREAD_A_CORE}
        for name, case in cases.items():
            load = nginx.Load(*case, self.option("connections"), self.option("server_seconds"))
            for sample in samples:
                served = nginx.serve(build_program("nginx") / "nginx", sample.how, load)
                sample.values[name] = served.per_second
                if name == "pinned1":
                    sample.note("nginx", served.peak_mib, next(iter(served.stats), None))

    def select(self, variant: Variant) -> None:
        self._sample = self._samples[variant.name]

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        return self._sample.values

    def break_down(self, clock: Clock, variant: Variant, point: Point) -> Breakdown:
        return self._sample.breakdown

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        servers = len(_THREADS_A_CORE + _PINNED_A_CORE + _SPREAD_A_CORE)
        seconds = len(PROGRAMS) * self.option("seconds") + servers * self.option("server_seconds")
        return 1.2 * seconds

    def disk_bytes(self) -> int:
        return cache.GIB // 2


EXPERIMENT = Shuffler
