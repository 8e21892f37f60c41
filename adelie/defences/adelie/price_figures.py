# SPDX-License-Identifier: GPL-2.0-only
"""What the model rests on: the prices, and the native workload that checks them."""

from collections.abc import Iterator, Sequence
from statistics import median

from matplotlib.figure import Figure

from adelie.figures import wording
from adelie.figures.layouts import Layout
from adelie.figures.panels import captioned_figure, horizontal, palette, with_table
from adelie.figures.summary import Summary
from adelie.model.prices import LEVELS
from adelie.results.schema import Run


def _price_rows(summary: Summary) -> list[list[str]]:
    rows, values = [["Nanoseconds", "Low", "High"]], summary.cells[0].values
    for metric in summary.series.metrics:
        if (event := metric.name.removesuffix("_low")) != metric.name:
            ends = (wording.number(median(values[f"{event}_{level}"])) for level in LEVELS)
            rows.append([metric.label.removesuffix(", low"), *ends])
    return rows


def _prices(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    (summary,) = summaries
    remark = f"Medians, on {summary.boot.host_cpu}. A call's is what it adds to a plain one."
    figure = captioned_figure(run, summary, summary.plan.title, remark, 3.8)
    yield summary.plan.figure, with_table(figure, _price_rows(summary))


def _validation(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    measured, *modelled = summaries
    remark = "The prices were taken first, by another program. Means with 95% intervals."
    figure = captioned_figure(run, measured, measured.plan.title, remark, 3.2)
    panel, rows = figure.subplots(), range(len(measured.cells))
    for summary in modelled:
        lows, highs = zip(*(cell.means["added"].bounds for cell in summary.cells), strict=True)
        widths = [high - low for low, high in zip(lows, highs, strict=True)]
        panel.barh(rows, widths, 0.6, lows, color=palette()[1], label="The model's range")
    for row, cell in enumerate(measured.cells):
        mean, label = cell.means["added"], "Measured" * (not row)
        panel.errorbar(mean.value, row, xerr=mean.arms, fmt="o", color="black", label=label)
    horizontal(panel, [wording.point(measured.plan.axes, cell.point) for cell in measured.cells])
    panel.set_xlabel("Added to a request (ns)")
    panel.set_xlim(0)
    figure.legend(loc="outside right center")
    yield measured.plan.figure, figure


PRICES = Layout(_prices, lambda summary: iter(wording.aligned(_price_rows(summary))))
VALIDATION = Layout(_validation)
