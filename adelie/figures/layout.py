# SPDX-License-Identifier: GPL-2.0-only
"""An experiment's figure, laid out from the plan stored with its results.

With axes, each metric has a row of panels: the last axis runs along x, and the others make the
columns. With none, the metrics stand side by side.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from math import ceil

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import LogLocator

from adelie.figures import wording
from adelie.figures.summary import Cell, Summary
from adelie.results.schema import SATURATED_BELOW, Metric, Plan, Point, Run, Variant
from adelie.results.statistics import CONFIDENCE

_HATCH = "////"
_GROUP_WIDTH = 0.82
_PANEL_INCHES = (3.0, 2.3)
MIN_WIDTH_INCHES = 8.5
_BAR_INCHES = 0.4
_LEGEND_INCHES = 2.4  # Of the widest entry

Colours = dict[str, str]


def palette() -> list[str]:
    return list(matplotlib.rcParams["axes.prop_cycle"].by_key()["color"])


def _bar(panel: Axes, x: float, width: float, cell: Cell, metric: Metric, colour: str) -> float:
    """Draw one mean with its interval, and return the height reached."""
    mean = cell.means[metric.name]
    hatch = _HATCH if cell.saturated else None
    panel.bar(x, mean.value, width, color=colour, edgecolor="black", linewidth=0.4, hatch=hatch)
    if mean.interval is None:
        return mean.value
    panel.errorbar(x, mean.value, mean.interval[1] - mean.value, color="black", linewidth=0.8)
    return mean.interval[1]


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


def _draw_targets(panel: Axes, summary: Summary, metric: Metric) -> None:
    """A line over the bar of each variant that has a bound against the baseline."""
    baseline = next((cell for cell in summary.cells if cell.variant.baseline is None), None)
    for target, (x, variant) in product(metric.targets, enumerate(summary.series.variants)):
        if not (baseline and variant.baseline and target.covers(variant, {})):
            continue
        base, bound = baseline.means[metric.name].value, target.at_most
        level, sign = (base * bound, "x") if metric.compare == "ratio" else (base + bound, "+")
        panel.plot([x - 0.45, x + 0.45], [level, level], "k:", linewidth=0.8)
        panel.annotate(
            f"target\n{sign}{bound:g}",
            (x, level),
            (0, 12),
            textcoords="offset points",
            ha="center",
            fontsize="small",
        )


def _side_by_side(figure: Figure, summaries: Sequence[Summary], colours: Colours) -> None:
    shown = [(summary, metric) for summary in summaries for metric in summary.series.metrics]
    widths = [len(summary.series.variants) + 1 for summary, _ in shown]
    panels = figure.subplots(1, len(shown), squeeze=False, width_ratios=widths)[0]
    for panel, (summary, metric) in zip(panels, shown, strict=True):
        variants = summary.series.variants
        for cell in summary.cells:
            x = variants.index(cell.variant)
            top = _bar(panel, x, 0.7, cell, metric, colours[cell.variant.name])
            panel.annotate(
                wording.number(cell.means[metric.name].value),
                (x, top),
                (0, 3.5),
                textcoords="offset points",
                ha="center",
                fontsize="small",
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
            )
        labels = [variant.label for variant in variants]
        slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "fontsize": "small"}
        panel.set_xticks(range(len(variants)), labels, **slanted)
        panel.set_xlim(-0.6, len(variants) - 0.4)
        _draw_targets(panel, summary, metric)
        _scale(panel, metric)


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


def _legend_label(variant: Variant, summaries: Sequence[Summary]) -> str:
    periods = sorted(
        cell.achieved_period_ms
        for summary in summaries
        for cell in summary.cells
        if summary.series.clock == "wall"
        and cell.variant.name == variant.name
        and cell.achieved_period_ms
    )
    if not periods:
        return variant.label
    span = " to ".join(dict.fromkeys(map(wording.number, (periods[0], periods[-1]))))
    return f"{variant.label}\nachieved {span} ms"


def _caption(run: Run, summaries: Sequence[Summary]) -> Iterator[str]:
    if summaries[0].plan.caption:
        yield summaries[0].plan.caption
    for summary in summaries:
        metrics = ", ".join(metric.label for metric in summary.series.metrics)
        conditions = wording.conditions(run, summary.series)
        yield f"{metrics if summaries[1:] else 'Method'}: {conditions}."
    hatched = any(cell.saturated for summary in summaries for cell in summary.cells)
    if not all(summary.series.exact for summary in summaries):
        yield f"Means with {CONFIDENCE:.0%} confidence intervals." + hatched * (
            f" Hatched: saturated, with under {SATURATED_BELOW:.0%} of the nominal moves."
        )
    shortfall = wording.shortfall(run, summaries[0].plan)
    yield f"{wording.origin(run)}." + (f" {shortfall}." if shortfall else "")


def _title(run: Run, summaries: Sequence[Summary]) -> str:
    timed = any(summary.series.clock == "wall" for summary in summaries)
    return f"{summaries[0].plan.title} ({wording.accelerator(run, 'wall' if timed else 'icount')})"


def build_figure(run: Run, summaries: Sequence[Summary]) -> Figure:
    """The figure of one experiment's summaries."""
    plan = summaries[0].plan
    variants = {v.name: v for series in plan.series for v in series.variants}
    # The first colour is a baseline's.
    compared = any(variant.baseline for variant in variants.values())
    colours = dict(zip(variants, cycle(palette()[not compared :])))

    rows = sum(len(summary.series.metrics) for summary in summaries) if plan.axes else 1
    bars = sum(len(s.series.metrics) * (len(s.series.variants) + 2) for s in summaries)
    width = _PANEL_INCHES[0] * len(_columns(plan)) if plan.axes else _BAR_INCHES * bars
    width = max(MIN_WIDTH_INCHES, width)
    figure = Figure(figsize=(width, _PANEL_INCHES[1] * rows + (1.8 if plan.axes else 2.8)))
    (_grid if plan.axes else _side_by_side)(figure, summaries, colours)

    handles = [
        Patch(facecolor=colours[name], edgecolor="black", linewidth=0.4, label=label)
        for name, label in ((name, _legend_label(v, summaries)) for name, v in variants.items())
    ]
    figure.legend(
        handles=handles,
        loc="outside upper center",
        ncols=ceil(len(handles) / ceil(len(handles) / (width // _LEGEND_INCHES))),
        columnspacing=1,
        title=_title(run, summaries),
        title_fontproperties={"weight": "bold", "size": "large"},
    )
    figure.supxlabel("\n".join(_caption(run, summaries)), fontsize="small", color="0.3")
    return figure
