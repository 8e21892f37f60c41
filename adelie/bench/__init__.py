# SPDX-License-Identifier: GPL-2.0-only
"""`adelie bench`: plan a run or take one up again, measure it, and say how it ended."""

import difflib
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from adelie.bench.runner import Runner
from adelie.build import disk_needed
from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError
from adelie.experiments.definition import load_plan
from adelie.figures.layouts import layout_of
from adelie.model import prices, workload
from adelie.results import store
from adelie.results.schema import FORMAT, Plan, Run, Size
from adelie.settings import Settings, closest, known_tests
from adelie.testbed import open_testbed

_FAILURES_SHOWN = 10


def _test_names(tests: Sequence[str]) -> list[str]:
    known = known_tests()
    for test in tests:
        if test.upper() not in known:
            guess = closest(test, known)
            raise AdelieError(
                f"There is no test named {test!r}.",
                f"Did you mean {guess}?" if guess else f"Choose from {', '.join(known)}.",
            )
    return [test.upper() for test in tests]


def _counted(plans: list[Plan], named: bool) -> list[Plan]:
    """Of TESTS_TO_RUN, those that only time a guest are left out. To name one is a mistake."""
    for plan in plans:
        plan.series = [series for series in plan.series if not series.times_a_guest]
    timed = [plan.name for plan in plans if not plan.series]
    if timed and (named or len(timed) == len(plans)):
        raise AdelieError(
            f"{timed[0]} counts no instructions.", "Leave out --counted, or name another test."
        )
    return [plan for plan in plans if plan.series]


def _plans(settings: Settings, tests: Sequence[str], size: Size) -> list[Plan]:
    plans = {name: load_plan(name, settings, size) for name in _test_names(tests)}
    modelled = any(plan.model or plan.name == workload.EXPERIMENT for plan in plans.values())
    if modelled and process.cores() > 1:  # A shootdown takes two.
        plans[prices.EXPERIMENT] = load_plan(prices.EXPERIMENT, settings, size)
    for plan in plans.values():
        layout_of(plan)  # A misspelt one is better found before the run than after it.
    return [plans[name] for name in sorted(plans)]


def new_run(
    settings: Settings, tests: Sequence[str], full: bool | None, counted: bool = False
) -> Run:
    size: Size = "full" if (settings.full if full is None else full) else "quick"
    plans = _plans(settings, tests or settings.tests_to_run, size)
    return Run(
        format=FORMAT,
        tool_version=version("adelie-lts"),
        started=datetime.now(UTC),
        size=size,
        plans=_counted(plans, bool(tests)) if counted else plans,
    )


def _use_driver(run: Run, driver: str) -> None:
    """Where there is a client, the definitions' e1000e stands for the driver that serves it."""
    for plan in run.plans:
        if plan.client:
            plan.modules = [driver if name == "e1000e" else name for name in plan.modules]


def _outline(run: Run) -> list[str]:
    """The choices that shape a run, one to a line."""
    lines = [f"size: {run.size}", f"tests: {', '.join(plan.name for plan in run.plans)}"]
    for plan in run.plans:
        choices = {"modules": plan.modules, **{a.name: a.values for a in plan.axes}, **plan.options}
        lines += [f"{plan.name} {name}: {value}" for name, value in choices.items()]
        for series in plan.series:
            lines += [
                f"{plan.name} {series.clock} repeats: {series.repeats}",
                f"{plan.name} {series.clock} variants: {[v.name for v in series.variants]}",
                f"{plan.name} {series.clock} metrics: {[m.name for m in series.metrics]}",
            ]
    return lines


def _as_asked_now(
    run: Run, settings: Settings, tests: Sequence[str], full: bool | None, counted: bool
) -> Run:
    """What the command line leaves out is taken from the run, so that `--resume` is enough."""
    timed = any(series.times_a_guest for plan in run.plans for series in plan.series)
    return new_run(
        settings,
        tests or [plan.name for plan in run.plans],
        run.size == "full" if full is None else full,
        counted or not timed,
    )


def _check_unchanged(folder: Path, run: Run, wanted: Run) -> None:
    labels = {"- ": "was ", "+ ": "now "}
    changes = [
        labels[line[:2]] + line[2:]
        for line in difflib.ndiff(_outline(run), _outline(wanted))
        if line[:2] in labels
    ]
    if changes:
        raise AdelieError(
            f"The settings differ from those that {folder} started with.",
            "Restore them and resume, or start a new run without --resume.",
            excerpt="\n".join(changes),
        )


def _check_complete(folder: Path, run: Run) -> None:
    if failures := run.failures():
        lines = [f"{sample.key}: {sample.error}" for sample in failures[:_FAILURES_SHOWN]]
        if len(failures) > len(lines):
            lines.append(f"and {len(failures) - len(lines)} more")
        raise AdelieError(
            f"{len(failures)} of {len(run.planned())} samples failed. The others are in {folder}.",
            "`adelie bench --resume` tries them again, and `adelie plot` draws the others.",
            excerpt="\n".join(lines),
        )


def run_bench(
    settings: Settings,
    tests: list[str],
    full: bool | None,
    resume: bool,
    note: str | None = None,
    counted: bool = False,
) -> None:
    with ExitStack() as stack:
        folder = None
        if resume:
            folder, run = stack.enter_context(store.reopen(store.RESULTS_DIR))
            wanted = _as_asked_now(run, settings, tests, full, counted)
        else:
            run = wanted = new_run(settings, tests, full, counted)
        testbed = stack.enter_context(open_testbed(settings))
        _use_driver(wanted, testbed.nic_driver())
        if folder:
            _check_unchanged(folder, run, wanted)
            progress.note(f"Resuming {folder}, which has {len(run.measured())} samples.")
        if note is not None:
            # An argument can hold bytes that are not text, and JSON cannot.
            run.note = note.encode(errors="replace").decode()

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="adelie-bench-")))
        runner = Runner(run, testbed, scratch, settings.weaken_server)
        disk_bytes = runner.disk_bytes()
        disk_bytes += disk_needed(runner.kernels, settings) if runner.kernels else 0
        progress.note(runner.summary(disk_bytes))
        cache.require_space(disk_bytes, "this run")
        runner.build()

        # Only now, so that a failed build leaves no empty run to be taken for the latest.
        folder = folder or stack.enter_context(store.create(store.RESULTS_DIR, run))
        try:
            runner.measure(folder)
        except BaseException:
            progress.note(
                f"Stopped with {len(run.measured())} of {len(run.planned())} samples kept in "
                f"{folder}. `adelie bench --resume` continues the run."
            )
            raise
    _check_complete(folder, run)
    progress.note(f"The results are in {folder}. `adelie plot` prints and draws them.")
