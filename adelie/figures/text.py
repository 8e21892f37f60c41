# SPDX-License-Identifier: GPL-2.0-only
"""A run as text: its tables, what they say of the targets, and what it lacks."""

import math
from collections.abc import Iterator, Sequence

from adelie.core.progress import printable
from adelie.figures import modelled, table, wording
from adelie.figures.layouts import layout_of
from adelie.figures.summary import Summary, family_size
from adelie.results.margins import Standing, judge
from adelie.results.schema import SATURATED_BELOW, Run
from adelie.results.statistics import CONFIDENCE

_FAILURES_SHOWN = 20
_TARGET_WORDS = {Standing.WITHIN: "met", Standing.OUTSIDE: "missed"}


def _remarks(summary: Summary) -> Iterator[str]:
    if any(e.interval for cell in summary.cells for e in cell.comparisons.values()):
        count = family_size(summary.plan, summary.series)
        corrected = f", corrected for {count} comparisons" if count > 1 else ""
        yield f"Paired with the baseline; {CONFIDENCE:.0%} intervals{corrected}."
        yield "* significant: the interval leaves out 'no change'."
    if any(cell.saturated for cell in summary.cells):
        yield f"! saturated: a sample had under {SATURATED_BELOW:.0%} of the nominal moves."
    for metric in summary.series.metrics:
        for target in metric.targets:
            for cell in summary.cells:
                found = (cell.comparisons if cell.variant.baseline else cell.means).get(metric.name)
                if found and target.covers(cell.variant, cell.point):
                    where = wording.point(summary.plan.axes, cell.point) or cell.variant.label
                    exact, saturated = summary.series.exact, cell.saturated > 0
                    standing = judge(found, -math.inf, target.at_most, exact, saturated)
                    verdict = _TARGET_WORDS.get(standing, "inconclusive")
                    yield (
                        f"{target.label} ({where}): {wording.number(found.value)}. "
                        f"Target: at most {target.at_most:,g}, {verdict}."
                    )


def _moves(run: Run) -> Iterator[str]:
    """Of the modules that the plans name, which leaves out the fillers."""
    named = sorted({name for plan in run.plans for name in plan.modules})
    moves = {name: sum(sample.moves.get(name, 0) for sample in run.samples) for name in named}
    if counts := [f"{printable(name)} {count:,} times" for name, count in moves.items() if count]:
        yield f"Moved while measured: {', '.join(counts)}."


def describe_series(summary: Summary) -> Iterator[str]:
    yield f"{summary.plan.title}: {wording.conditions(summary)}"
    if summary.series.clock == "model":
        yield from modelled.table(summary)
    elif summary.series.clock == "events":
        yield from table.of_means(summary)
    else:
        yield from layout_of(summary.plan).table(summary)
        yield from _remarks(summary)


def describe(run: Run, summaries: Sequence[Summary]) -> Iterator[str]:
    """The lines of every table, followed by what the run lacks."""
    yield wording.origin(run)
    if run.note:
        yield f"Note: {printable(run.note)}"
    for summary in summaries:
        yield ""
        yield from describe_series(summary)

    yield ""
    yield from _moves(run)
    for plan in run.plans:
        if shortfall := wording.shortfall(run, plan):
            yield f"{plan.name}: {shortfall}. `adelie bench --resume` takes the rest."
    failures = run.failures()
    for sample in failures[:_FAILURES_SHOWN]:
        yield f"Failed: {sample.key}: {sample.error}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"samples.csv lists all {len(failures)} failures."
