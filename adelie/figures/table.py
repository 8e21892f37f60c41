# SPDX-License-Identifier: GPL-2.0-only
"""The results as text."""

from collections.abc import Iterator, Sequence

from adelie.figures import wording
from adelie.figures.summary import Cell, Summary, family_size
from adelie.results.schema import SATURATED_BELOW, Metric, Run, Target
from adelie.statistics import CONFIDENCE, Estimate

_FAILURES_SHOWN = 20


def _comparison(metric: Metric, estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    ratio = metric.compare == "ratio"

    def show(value: float) -> str:
        return f"{value:{'.3g' if abs(value) >= 1e5 else '.2f' if ratio else '+.1f'}}"

    if estimate.interval is None:
        return show(estimate.value) + " "
    low, high = estimate.interval
    mark = "*" if estimate.excludes(1 if ratio else 0) else " "
    return f"{show(estimate.value)} [{show(low)}, {show(high)}]{mark}"


def _period(cell: Cell) -> str:
    if cell.achieved_period_ms is None:
        return ""
    return wording.number(cell.achieved_period_ms) + ("!" if cell.saturated else " ")


def _row(cell: Cell, metrics: Sequence[Metric]) -> list[str]:
    row = [cell.variant.label, str(cell.repeats)]
    for metric in metrics:
        row.append(wording.number(cell.means[metric.name].value))
        row.append(_comparison(metric, cell.comparisons.get(metric.name)))
    return [*row, _period(cell)]


def _table(summary: Summary) -> Iterator[str]:
    """Each point has a line of its own above its rows, which keeps the table narrow."""
    metrics = summary.series.metrics
    names, units = ["", ""], ["Variant", "n"]
    compared = any(variant.baseline for variant in summary.series.variants)
    for metric in metrics:
        names += ["", metric.label + " "] if compared else [metric.label, ""]
        units += [metric.unit, (metric.compare + " ") * compared]
    moving = any(variant.period_ms for variant in summary.series.variants)
    headings = [[*names, "Achieved" * moving], [*units, "ms " * moving]]
    rows = [_row(cell, metrics) for cell in summary.cells]
    widths = [max(map(len, column)) for column in zip(*headings, *rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        rest = (text.rjust(width) for text, width in zip(row[1:], widths[1:], strict=True))
        return " ".join([row[0].ljust(widths[0]), *rest]).rstrip()

    yield from map(line, headings)
    previous = None
    for cell, row in zip(summary.cells, rows, strict=True):
        if cell.point != previous:
            title = wording.point(summary.plan.axes, cell.point)
            yield (title and f"-- {title} ").ljust(sum(widths) + len(widths) - 1, "-")
        previous = cell.point
        yield line(row)


def _verdict(found: Estimate, target: Target) -> str:
    low, high = found.interval or (found.value, found.value)
    if high <= target.at_most:
        return "met"
    return "missed" if low > target.at_most else "inconclusive"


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
                    yield (
                        f"{target.label} ({where}): {wording.number(found.value)}. "
                        f"Target: at most {target.at_most:,g}, {_verdict(found, target)}."
                    )


def describe(run: Run, summaries: Sequence[Summary]) -> Iterator[str]:
    """The lines of every table, followed by what the run lacks."""
    yield wording.origin(run)
    for summary in summaries:
        yield ""
        yield f"{summary.plan.title}: {wording.conditions(run, summary.series.clock)}"
        yield from _table(summary)
        yield from _remarks(summary)

    yield ""
    for plan in run.plans:
        if shortfall := wording.shortfall(run, plan):
            yield f"{plan.name}: {shortfall}. `adelie bench --resume` takes the rest."
    failures = run.failures()
    for sample in failures[:_FAILURES_SHOWN]:
        yield f"Failed: {sample.key}: {sample.error}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"samples.csv lists all {len(failures)} failures."
