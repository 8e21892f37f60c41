# SPDX-License-Identifier: GPL-2.0-only
"""Take the samples that a run lacks, and store the run after each one."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from adelie.bench.boots import PLAIN_KERNEL, boot_for, describe_host
from adelie.bench.schedule import Batch, Session, schedule
from adelie.core import cache, inputs, progress
from adelie.core.errors import CommandError, GuestError
from adelie.experiments import create_experiment
from adelie.experiments.base import SampleError
from adelie.experiments.counting import Tally
from adelie.experiments.meter import Meter, Reading, build_meter
from adelie.results import store
from adelie.results.schema import Breakdown, Point, Run, Sample
from adelie.testbed import Testbed
from adelie.testbed.moving import moving

# Rough costs under emulation, for the estimate alone.
_BOOT_SECONDS = 6.0
_SAMPLE_OVERHEAD_SECONDS = 0.3
_COUNT_SECONDS = 5.0

_MOST_METERED = 10  # One round moves all modules, so a few tell of the rest.


@dataclass
class _Outcome:
    seconds: float | None = None
    moves: dict[str, int] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    breakdown: Breakdown = field(default_factory=dict)


_Take = Callable[[list[Batch], Point], list[_Outcome]]


class Runner:
    def __init__(self, run: Run, testbed: Testbed, scratch: Path, weaken: bool = False) -> None:
        self._run = run
        self._weaken = weaken
        self._testbed = testbed
        self._scratch = scratch
        self._sessions = schedule(run)
        lacking = {session.experiment for session in self._sessions}
        self._experiments = {
            plan.name: create_experiment(plan, testbed, scratch)
            for plan in run.plans
            if plan.name in lacking
        }
        self._boots = [session.kernel for session in self._sessions if session.clock != "host"]
        self.kernels = list(dict.fromkeys([PLAIN_KERNEL, *self._boots])) if self._boots else []

    def disk_bytes(self) -> int:
        """Beyond the kernels and the image."""
        return sum(experiment.disk_bytes() for experiment in self._experiments.values())

    def summary(self, disk_bytes: int) -> str:
        samples = sum(len(batch.points) for s in self._sessions for batch in s.batches)
        where = f"in {len(self._boots)} boots" if self._boots else "on this host"
        return (
            f"{', '.join(self._experiments)} at {self._run.size} sizes: {samples} samples {where}, "
            f"about {progress.format_duration(self._seconds())} "
            f"{'under emulation ' * bool(self._boots)}once everything is built, "
            f"and {disk_bytes / cache.GIB:.1f} GiB more disk."
        )

    def build(self) -> None:
        if self.kernels:
            self._testbed.prepare(self.kernels)
            self._meter_program = build_meter(self._scratch)
        for experiment in self._experiments.values():
            experiment.build(self.kernels)

    def measure(self, folder: Path) -> None:
        inputs.rest_on(inputs.python_packages())
        seconds = self._seconds()
        with progress.task("Measuring", seconds, seconds=seconds) as task:
            for session in self._sessions:
                run = self._run_on_host if session.clock == "host" else self._run_session
                run(session, folder, task)

    def _seconds(self) -> float:
        return _BOOT_SECONDS * len(self._boots) + sum(
            self._experiments[session.experiment].set_up_seconds()
            + sum(self._sample_seconds(b, point) for b in session.batches for point in b.points)
            for session in self._sessions
        )

    def _sample_seconds(self, batch: Batch, point: Point) -> float:
        if batch.series.clock == "events":
            return _COUNT_SECONDS
        load = self._experiments[batch.plan.name].expected_seconds(batch.series.clock, point)
        return load + _SAMPLE_OVERHEAD_SECONDS

    def _run_session(self, session: Session, folder: Path, task: progress.Task) -> None:
        task.describe(f"booting {session.kernel} for {session.experiment}")
        boot = boot_for(self._testbed, session, self._run.boots, weaken=self._weaken)
        self._run.boots.append(boot)
        server, experiment = self._testbed.server, self._experiments[session.experiment]
        meter = Meter(server, self._meter_program)
        meter.read()  # The meter needs its warm-up too.
        task.advance(_BOOT_SECONDS)

        task.describe(f"setting {session.experiment} up")
        experiment.set_up(session.kernel, session.clock)
        tally = Tally(self._testbed, experiment) if session.clock == "events" else None
        take = partial(self._take, meter=meter, tally=tally)
        task.advance(experiment.set_up_seconds())

        for batch in session.batches:
            experiment.select(variant := batch.variant)
            dormancy = bool(variant.options.get("dormancy", True))
            for modules, points in itertools.groupby(batch.points, partial(self._modules, batch)):
                with moving(server, modules, variant.period_ms, variant.stacks, dormancy):
                    for point in points:
                        task.describe(str(batch.key(point)))
                        self._sample([batch], point, take, folder)
                        task.advance(self._sample_seconds(batch, point))
        self._testbed.check_kernel_log()

    def _modules(self, batch: Batch, point: Point) -> Sequence[str]:
        """Whatever NIC a real server has, the guest that counts has QEMU's."""
        modules = self._experiments[batch.plan.name].modules(point)
        if batch.series.clock != "events":
            return modules
        if alone := batch.variant.options.get("moves"):
            return str(alone).split()
        return ["e1000e" if name == self._testbed.nic_driver() else name for name in modules]

    def _run_on_host(self, session: Session, folder: Path, task: progress.Task) -> None:
        self._run.boots.append(describe_host(self._run.boots))
        experiment = self._experiments[session.experiment]
        task.describe(f"setting {session.experiment} up")
        experiment.set_up(session.kernel, session.clock)
        task.advance(experiment.set_up_seconds())

        for repeat, group in itertools.groupby(session.batches, lambda batch: batch.repeat):
            task.describe(f"{session.experiment}, repeat {repeat}")
            batches = list(group)
            for point in experiment.plan.points():
                if lacking := [batch for batch in batches if point in batch.points]:
                    self._sample(lacking, point, self._take_on_host, folder)
                    task.advance(sum(self._sample_seconds(batch, point) for batch in lacking))

    def _take_on_host(self, batches: list[Batch], point: Point) -> list[_Outcome]:
        experiment, start = self._experiments[batches[0].plan.name], time.monotonic()
        experiment.measure_together([batch.variant for batch in batches])
        outcomes = []
        for batch in batches:
            experiment.select(batch.variant)
            values = experiment.measure(batch.series.clock, point, started=lambda: None)
            wanted = {metric.name: values[metric.name] for metric in batch.series.metrics}
            breakdown = experiment.break_down(batch.series.clock, batch.variant, point)
            outcomes.append(_Outcome(None, {}, wanted, breakdown))
        seconds = (time.monotonic() - start) / len(batches)
        return [replace(outcome, seconds=seconds) for outcome in outcomes]

    def _sample(self, batches: list[Batch], point: Point, take: _Take, folder: Path) -> None:
        def record(batch: Batch, outcome: _Outcome, error: str | None = None) -> None:
            sample = Sample(
                experiment=batch.plan.name,
                clock=batch.series.clock,
                variant=batch.variant.name,
                point=point,
                repeat=batch.repeat,
                boot=len(self._run.boots) - 1,
                taken=datetime.now(UTC),
                seconds=outcome.seconds,
                moves=outcome.moves,
                rounds=max(outcome.moves.values(), default=None),
                values=outcome.values,
                breakdown=outcome.breakdown,
                error=error,
            )
            self._run.samples.append(sample)
            if not (used := inputs.used()) <= set(self._run.inputs):
                self._run.inputs = sorted(used.union(self._run.inputs))
            store.save(folder, self._run)
            if error:
                progress.note(f"Failed: {sample.key}: {error}")

        def fail(error: str) -> None:
            for batch in batches:
                record(batch, _Outcome(), error)

        try:
            outcomes = take(batches, point)
        except SampleError as error:
            fail(str(error))
        except CommandError as error:
            fail(" ".join([error.cause, *error.excerpt.splitlines()[-1:]]))
        except GuestError as error:
            fail(error.cause)
            raise
        else:
            for batch, outcome in zip(batches, outcomes, strict=True):
                record(batch, outcome)

    def _take(
        self, batches: list[Batch], point: Point, meter: Meter, tally: Tally | None
    ) -> list[_Outcome]:
        (batch,) = batches
        experiment, variant = self._experiments[batch.plan.name], batch.variant
        modules = self._modules(batch, point)[-_MOST_METERED:]
        if not (variant.movable or variant.far):
            modules = []
        start: list[Reading] = []

        def started() -> None:
            start.append(meter.read(modules))

        try:
            if tally:
                values = tally.measure(variant, point, started)
            else:
                values = experiment.measure(batch.series.clock, point, started)
            if not start:
                raise SampleError("the load gave no sign of starting")
            window = meter.read(modules).since(start[0])
            breakdown = experiment.break_down(batch.series.clock, variant, point)
        except (SampleError, CommandError):
            self._testbed.check_kernel_log()  # A kernel's report explains more than its effect.
            raise
        self._testbed.check_kernel_log()

        still = [name for name, count in window.moves.items() if count == 0]
        if variant.period_ms and still:
            raise SampleError(
                f"{' and '.join(still)} made no moves in {1000 * window.seconds:.0f} ms, "
                f"at a period of {variant.period_ms} ms"
            )
        values = {"cpu": window.cpu_percent, **values}
        wanted = {metric.name: values[metric.name] for metric in batch.series.metrics}
        return [_Outcome(window.seconds, window.moves, wanted, breakdown)]
