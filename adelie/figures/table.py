# SPDX-License-Identifier: GPL-2.0-only
"""One series as a table of text."""

from collections.abc import Iterator, Sequence

from adelie.figures import wording
from adelie.figures.summary import Cell, Summary
from adelie.results.schema import Metric
from adelie.results.statistics import Estimate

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


def by_variant(summary: Summary) -> Iterator[str]:
    """Metrics that would make it too wide go on in a block below."""
    first, *others = summary.series.metrics
    metrics = [first]
    for metric in others:
        if max(map(len, _block(summary, [*metrics, metric]))) > _WIDTH:
            yield from (*_block(summary, metrics), "")
            metrics = []
        metrics.append(metric)
    yield from _block(summary, metrics)


def by_metric(summary: Summary) -> Iterator[str]:
    """Many metrics of few variants, so each metric has a row."""
    rows = [["", *(word for cell in summary.cells for word in (f"  {cell.variant.label}", ""))]]
    for metric in summary.series.metrics:
        rows.append([f"{metric.label} ({metric.unit})"])
        for cell in summary.cells:
            rows[-1] += _row(cell, [metric])[2:4]
    yield from wording.aligned(rows)


def of_means(summary: Summary) -> Iterator[str]:
    """Many metrics of many variants, which go by their short names."""
    for point in summary.plan.points():
        if cells := [cell for cell in summary.cells if cell.point == point]:
            rows = [
                [wording.point(summary.plan.axes, point), *(f" {c.variant.name}" for c in cells)]
            ]
            for metric in summary.series.metrics:
                means = (wording.number(cell.means[metric.name].value) for cell in cells)
                rows.append([f"{metric.label} ({metric.unit})", *means])
            yield from wording.aligned(rows)
