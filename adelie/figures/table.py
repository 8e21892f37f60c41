# SPDX-License-Identifier: GPL-2.0-only
"""The results as text."""

from collections.abc import Iterator, Sequence

from adelie.core.progress import printable
from adelie.figures import wording
from adelie.figures.breakdowns import category_rows
from adelie.figures.summary import Cell, Summary, family_size
from adelie.results.schema import SATURATED_BELOW, Metric, Run, Target
from adelie.results.statistics import CONFIDENCE, Estimate

_FAILURES_SHOWN = 20
_WIDTH = 132


def _comparison(metric: Metric, estimate: Estimate | None) -> str:
    return wording.comparison(estimate, metric.compare) if estimate else ""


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


def _block(summary: Summary, metrics: Sequence[Metric]) -> Iterator[str]:
    """Each point has a line of its own above its rows, which keeps the table narrow."""
    names, units = ["", ""], ["Variant", "n"]
    compared = any(variant.baseline for variant in summary.series.variants)
    for metric in metrics:
        names += ["", metric.label + " "] if compared else [metric.label, ""]
        units += [metric.unit, (metric.compare + " ") * compared]
    moving = any(variant.period_ms for variant in summary.series.variants)
    headings = [[*names, "Achieved" * moving], [*units, "ms " * moving]]
    lines = wording.aligned([*headings, *(_row(cell, metrics) for cell in summary.cells)])

    yield from lines[: len(headings)]
    previous = None
    for cell, line in zip(summary.cells, lines[len(headings) :], strict=True):
        if cell.point != previous:
            title = wording.point(summary.plan.axes, cell.point)
            yield (title and f"-- {title} ").ljust(max(map(len, lines)), "-")
        previous = cell.point
        yield line


def _table(summary: Summary) -> Iterator[str]:
    """Metrics that would make it too wide go on in a block below."""
    first, *others = summary.series.metrics
    metrics = [first]
    for metric in others:
        if max(map(len, _block(summary, [*metrics, metric]))) > _WIDTH:
            yield from (*_block(summary, metrics), "")
            metrics = []
        metrics.append(metric)
    yield from _block(summary, metrics)


def _census(summary: Summary) -> Iterator[str]:
    """Many metrics of few variants, so each metric has a row."""
    rows = [["", *(f"  {cell.variant.label}" for cell in summary.cells)]]
    for metric in summary.series.metrics:
        means = (cell.means[metric.name].value for cell in summary.cells)
        shown = (f"{mean:,.{2 if metric.unit == '%' else 0}f}" for mean in means)
        rows.append([f"{metric.label} ({metric.unit})", *shown])
    yield from wording.aligned([*rows, [""] * len(rows[0]), *category_rows(summary)])


def _costs(summary: Summary) -> Iterator[str]:
    """The same, with the comparisons."""
    rows = [["", *(word for cell in summary.cells for word in (f"  {cell.variant.label}", ""))]]
    for metric in summary.series.metrics:
        rows.append([f"{metric.label} ({metric.unit})"])
        for cell in summary.cells:
            rows[-1] += _row(cell, [metric])[2:4]
    yield from wording.aligned(rows)


def _verdict(found: Estimate, target: Target, exact: bool) -> str:
    if found.interval is None and not exact:
        return "inconclusive"
    low, high = found.bounds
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
                    verdict = _verdict(found, target, summary.series.exact)
                    yield (
                        f"{target.label} ({where}): {wording.number(found.value)}. "
                        f"Target: at most {target.at_most:,g}, {verdict}."
                    )


def describe_series(run: Run, summary: Summary) -> Iterator[str]:
    yield f"{summary.plan.title}: {wording.conditions(run, summary.series)}"
    yield from {"census": _census, "costs": _costs}.get(summary.plan.layout, _table)(summary)
    yield from _remarks(summary)


def describe(run: Run, summaries: Sequence[Summary]) -> Iterator[str]:
    """The lines of every table, followed by what the run lacks."""
    yield wording.origin(run)
    if run.note:
        yield f"Note: {printable(run.note)}"
    for summary in summaries:
        yield ""
        yield from describe_series(run, summary)

    yield ""
    for plan in run.plans:
        if shortfall := wording.shortfall(run, plan):
            yield f"{plan.name}: {shortfall}. `adelie bench --resume` takes the rest."
    failures = run.failures()
    for sample in failures[:_FAILURES_SHOWN]:
        yield f"Failed: {sample.key}: {sample.error}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"samples.csv lists all {len(failures)} failures."
