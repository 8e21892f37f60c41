# SPDX-License-Identifier: GPL-2.0-only
"""The figure of an experiment that has axes.

Each metric has a row of panels. The last axis runs along x, and the others make the columns.
"""

from collections.abc import Sequence
from itertools import cycle
from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import LogLocator

from adelie.figures import captions, wording
from adelie.figures.panels import HATCH, MIN_WIDTH_INCHES, palette
from adelie.figures.summary import Cell, Summary
from adelie.results.schema import Metric, Plan, Point, Run

_GROUP_WIDTH = 0.82
_PANEL_INCHES = (3.0, 2.3)
_LEGEND_INCHES = 2.4  # Of the widest entry

Colours = dict[str, str]


def _bar(panel: Axes, x: float, width: float, cell: Cell, metric: Metric, colour: str) -> None:
    mean = cell.means[metric.name]
    hatch = HATCH if cell.saturated else None
    panel.bar(x, mean.value, width, color=colour, edgecolor="black", linewidth=0.4, hatch=hatch)
    if mean.interval:
        panel.errorbar(x, mean.value, mean.arms, color="black", linewidth=0.8)


def _scale(panel: Axes, metric: Metric) -> None:
    panel.set_ylabel(f"{metric.label}\n({metric.unit})")
    if metric.logarithmic:
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter("")
        heights = [bar.get_height() for bar in panel.patches if isinstance(bar, Rectangle)]
        panel.set_ylim(min(heights) / 2)
    else:
        panel.set_ylim(0, 1.15 * panel.dataLim.y1 if panel.dataLim.y1 > 0 else 1)


def _columns(plan: Plan) -> list[Point]:
    return plan.model_copy(update={"axes": plan.axes[:-1]}).points()


def _grid(figure: Figure, summaries: Sequence[Summary], colours: Colours) -> None:
    plan = summaries[0].plan
    *column_axes, x_axis = plan.axes
    columns = _columns(plan)
    shown = [(summary, metric) for summary in summaries for metric in summary.series.metrics]
    grid = figure.subplots(len(shown), len(columns), squeeze=False, sharex=True, sharey="row")

    for panels, (summary, metric) in zip(grid, shown, strict=True):
        variants = summary.series.variants
        width = _GROUP_WIDTH / len(variants)
        for cell in summary.cells:
            column = columns.index({axis.name: cell.point[axis.name] for axis in column_axes})
            offset = (variants.index(cell.variant) - (len(variants) - 1) / 2) * width
            x = x_axis.values.index(cell.point[x_axis.name]) + offset
            _bar(panels[column], x, width, cell, metric, colours[cell.variant.name])
        _scale(max(panels, key=lambda panel: panel.dataLim.y1), metric)
        panels[0].set_ylabel(f"{metric.label}\n({metric.unit})")

    labels = [wording.axis_value(x_axis, value) for value in x_axis.values]
    for top, bottom, point in zip(grid[0], grid[-1], columns, strict=True):
        top.set_title(wording.point(column_axes, point))
        bottom.set_xticks(range(len(labels)), labels)
        bottom.set_xlim(-0.5, len(labels) - 0.5)
        bottom.set_xlabel(x_axis.label)
    for panel in grid.flat:
        panel.label_outer()


def build_figure(run: Run, summaries: Sequence[Summary]) -> Figure:
    plan = summaries[0].plan
    variants = {v.name: v for series in plan.series for v in series.variants}
    # The first colour is a baseline's.
    compared = any(variant.baseline for variant in variants.values())
    colours = dict(zip(variants, cycle(palette()[not compared :])))

    rows = sum(len(summary.series.metrics) for summary in summaries)
    width = max(MIN_WIDTH_INCHES, _PANEL_INCHES[0] * len(_columns(plan)))
    figure = Figure(figsize=(width, _PANEL_INCHES[1] * rows + 1.8))
    _grid(figure, summaries, colours)

    handles = [
        Patch(facecolor=colours[name], edgecolor="black", linewidth=0.4, label=label)
        for name, label in (
            (name, captions.variant_label(v, summaries)) for name, v in variants.items()
        )
    ]
    figure.legend(
        handles=handles,
        loc="outside upper center",
        ncols=ceil(len(handles) / ceil(len(handles) / (width // _LEGEND_INCHES))),
        columnspacing=1,
        title=captions.title(summaries),
        title_fontproperties={"weight": "bold", "size": "large"},
    )
    captions.add_method(figure, run, summaries)
    return figure
