# SPDX-License-Identifier: GPL-2.0-only
"""The figure of an experiment with no axes: a band for each clock, and a row for each variant."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adelie.figures import captions, wording
from adelie.figures.panels import HATCH, MIN_WIDTH_INCHES, horizontal, label_after, palette
from adelie.figures.summary import Cell, Summary
from adelie.results.schema import Metric, Run

_ROW_INCHES = 0.27
_PANEL_INCHES = 1.9
_AXIS_ROWS = 2  # The height of a band's ticks and label


def _value(cell: Cell, metric: Metric) -> str:
    """The mean and, where that has a target, how it compares with the baseline's."""
    text, found = wording.number(cell.means[metric.name].value), cell.comparisons.get(metric.name)
    target = next((each for each in metric.targets if each.covers(cell.variant, {})), None)
    if not (found and target):
        return text
    ours, bound = (wording.change(v, metric.compare) for v in (found.value, target.at_most))
    return f"{text} ({ours}; target {bound})"


def _panel(panel: Axes, summary: Summary, metric: Metric) -> None:
    variants = summary.series.variants
    compared = any(variant.baseline for variant in variants)
    for cell in summary.cells:
        row, mean = variants.index(cell.variant), cell.means[metric.name]
        colour = palette()[0 if compared and not cell.variant.baseline else 1]
        hatch = HATCH if cell.saturated else None
        panel.barh(row, mean.value, 0.7, color=colour, ec="black", lw=0.4, hatch=hatch)
        if mean.bounds[0] < mean.bounds[1]:
            panel.errorbar(mean.value, row, xerr=mean.arms, color="black", linewidth=0.8)
        label_after(panel, _value(cell, metric), mean.bounds[1], row)
    panel.set_xlabel(f"{metric.label} ({metric.unit})")
    if metric.logarithmic:
        panel.set_xscale("log")
    panel.margins(x=0.4 if metric.targets else 0.25)
    horizontal(panel, [captions.variant_label(v, [summary], "; ") for v in variants])
    panel.label_outer()


def build_figure(run: Run, summaries: Sequence[Summary]) -> Figure:
    heights = [len(summary.series.variants) + _AXIS_ROWS for summary in summaries]
    columns = max(len(summary.series.metrics) for summary in summaries)
    width = max(MIN_WIDTH_INCHES, _PANEL_INCHES * (columns + 1))
    figure = Figure(figsize=(width, _ROW_INCHES * sum(heights) + 1.3))
    figure.suptitle(captions.title(summaries))
    bands = figure.add_gridspec(len(summaries), height_ratios=heights)
    for index, summary in enumerate(summaries):
        places = bands[index].subgridspec(1, len(summary.series.metrics))
        for column, metric in enumerate(summary.series.metrics):
            _panel(figure.add_subplot(places[column]), summary, metric)
    captions.add_method(figure, run, summaries)
    return figure
