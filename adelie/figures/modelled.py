# SPDX-License-Identifier: GPL-2.0-only
"""The model's ranges as a table and as figures: what a server sees, and where the cost goes."""

import math
from collections.abc import Iterator
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from adelie.figures import wording
from adelie.figures.panels import captioned_figure, horizontal, label_after, palette
from adelie.figures.projection import CLIENTS
from adelie.figures.summary import Cell, Summary
from adelie.model.prices import LEVELS
from adelie.model.server import PER_REQUEST, PER_ROUND, period_for
from adelie.results.schema import Metric, Point, Run, Variant
from adelie.results.statistics import Estimate

BREAK_EVEN_PERCENT = 2

_PERIODS_MS = [10 ** (step / 10) for step in range(-10, 18)]
_GROUP_WIDTH = 0.8


def _shown(variant: Variant) -> bool:
    """Controls have a table of their own."""
    return variant.movable or bool(variant.baseline and variant.kernel != "vanilla")


def workload_at(summary: Summary, point: Point) -> str:
    """The point in words, without the model's clients."""
    return wording.point([axis for axis in summary.plan.axes if axis.name != CLIENTS], point)


def _costs(summary: Summary) -> dict[str, list[Cell]]:
    """For each workload, a cell of each variant. The parts do not depend on the clients."""
    found: dict[str, dict[str, Cell]] = {}
    for cell in summary.cells:
        if cell.breakdown and _shown(cell.variant):
            found.setdefault(workload_at(summary, cell.point), {})[cell.variant.name] = cell
    return {workload: list(cells.values()) for workload, cells in found.items()}


def _fastest(summary: Summary, cells: list[Cell]) -> Cell | None:
    """The variant that the cost at other periods is derived from."""
    counts_rounds = summary.plan.model and not summary.plan.model.calls
    moving = [cell for cell in cells if cell.variant.period_ms and counts_rounds]
    return min(moving, key=lambda cell: cell.variant.period_ms or 0, default=None)


def _break_even(cell: Cell) -> str:
    period = cell.variant.period_ms or 0
    low, high = (period_for(cell.breakdown[at], period, BREAK_EVEN_PERCENT) for at in LEVELS)
    if math.isinf(low):
        return f"The calls alone add over {BREAK_EVEN_PERCENT}% to a request's CPU time"
    reaches = f"A request's CPU time is up {BREAK_EVEN_PERCENT}% at a period of"
    if math.isinf(high):
        return f"{reaches} {low:.2g} ms at low prices, and at any period at high ones"
    return f"{reaches} {min(low, high):.2g} to {max(low, high):.2g} ms"


def table(summary: Summary) -> Iterator[str]:
    metrics = summary.series.metrics
    rows = [["Variant", *(f"  {metric.label} ({metric.unit})" for metric in metrics)]]
    previous = None
    for cell in summary.cells:
        if cell.point != previous and cell.point:
            rows.append(
                [f"-- {wording.point(summary.plan.axes, cell.point)}", *[""] * len(metrics)]
            )
        previous = cell.point
        rows.append([cell.variant.label])
        for metric in metrics:
            if found := cell.comparisons.get(metric.name):
                ends = [wording.change(end, metric.compare, 3) for end in found.bounds]
                rows[-1].append(" to ".join(ends) + " times" * (metric.compare == "ratio"))
            else:
                rows[-1].append(" to ".join(map(wording.number, cell.means[metric.name].bounds)))
    yield from wording.aligned(rows)
    for workload, cells in _costs(summary).items():
        if fastest := _fastest(summary, cells):
            yield f"{_break_even(fastest)}{f' ({workload})' if workload else ''}."


def _range(cell: Cell, metric: Metric) -> tuple[float, float]:
    found: Estimate = cell.comparisons.get(metric.name) or cell.means[metric.name]
    low, high = found.bounds
    if cell.comparisons and metric.compare == "ratio":
        return 100 * (low - 1), 100 * (high - 1)
    return low, high


def _axis_label(metric: Metric, compared: bool) -> str:
    if not compared:
        return f"{metric.label} ({metric.unit})"
    return f"{metric.label},\nchange ({'%' if metric.compare == 'ratio' else 'points'})"


def ranges(run: Run, summary: Summary) -> Figure:
    plan, model = summary.plan, summary.plan.model
    stated = {str(name): value for name, value in model.stated.items()} if model else {}
    variants = [variant for variant in summary.series.variants if _shown(variant)]
    compared = any(variant.baseline for variant in variants)
    metrics = summary.series.metrics[: 2 if stated else 1]
    columns = plan.model_copy(update={"axes": plan.axes[:-1]}).points()

    remark = "Each bar runs from the low estimate to the high one"
    remark += f"{', against vanilla' * compared}.\nMethod: {wording.conditions(summary)}."
    figure = captioned_figure(run, summary, plan.title, remark, 1.7 + 1.9 * len(metrics))
    grid = figure.subplots(len(metrics), len(columns), squeeze=False, sharex=True, sharey="row")
    colours = dict(zip((variant.name for variant in variants), cycle(palette()[1:])))
    width = _GROUP_WIDTH / len(variants)
    for panels, metric in zip(grid, metrics, strict=True):
        for cell in (cell for cell in summary.cells if cell.variant in variants):
            panel = panels[columns.index({a.name: cell.point[a.name] for a in plan.axes[:-1]})]
            x = plan.axes[-1].values.index(cell.point[plan.axes[-1].name]) if plan.axes else 0
            at = x + (variants.index(cell.variant) - (len(variants) - 1) / 2) * width
            low, high = _range(cell, metric)
            colour = colours[cell.variant.name]
            panel.bar(at, high - low, 0.85 * width, low, color=colour, ec="black", lw=0.6, zorder=3)
            if high - low < 1e-6:
                panel.plot(at, low, "s", color=colour, mec="black", mew=0.6, ms=5, zorder=4)
        for panel, column in zip(panels, columns, strict=True):
            panel.use_sticky_edges = False
            if compared:
                panel.axhline(0, color="0.6", lw=0.8)
            else:
                panel.set_yscale("log")
                panel.yaxis.set_major_formatter("{x:g}")
            if metric.name in stated:
                panel.axhline(stated[metric.name], color="black", ls="--", lw=1)
            panel.set_ylabel(_axis_label(metric, compared))
            panel.set_title(wording.point(plan.axes[:-1], column) * (metric is metrics[0]))
            labels = [wording.axis_value(axis, v) for axis in plan.axes[-1:] for v in axis.values]
            panel.set_xticks(range(len(labels)), labels)
            panel.set_xlabel("".join(axis.label for axis in plan.axes[-1:]))
            panel.label_outer()
    handles = [Patch(fc=colours[v.name], ec="black", lw=0.4, label=v.label) for v in variants]
    theirs = [Line2D([], [], color="black", ls="--", lw=1, label="As the paper states it")]
    figure.legend(handles=[*handles, *theirs * bool(stated)], loc="outside right center")
    return figure


def _stack_parts(panel: Axes, cells: list[Cell]) -> None:
    rows = [(cell, level) for cell in cells for level in LEVELS]
    for row, (cell, level) in enumerate(rows):
        right = left = 0.0
        for (name, part), colour in zip(cell.breakdown[level].items(), palette()[1:], strict=False):
            start = right if part >= 0 else left
            panel.barh(row, part, 0.75, start, color=colour, ec="black", lw=0.3, label=name)
            right, left = right + max(part, 0), left + min(part, 0)
        label_after(panel, f"{right + left:.1f}", right, row)
    horizontal(panel, [f"{cell.variant.label}: {level}" for cell, level in rows])
    panel.tick_params(axis="y", labelsize="small")
    panel.margins(x=0.14)
    panel.set_xlabel("Added to a request's CPU time (%)")


def _by_period(panel: Axes, cell: Cell) -> None:
    def cost(level: str, period: float) -> float:
        parts = cell.breakdown[level]
        rounds = sum(parts[name] for name in PER_ROUND) * (cell.variant.period_ms or 0) / period
        return sum(parts[name] for name in PER_REQUEST) + rounds

    low, high = ([cost(level, period) for period in _PERIODS_MS] for level in LEVELS)
    panel.fill_between(_PERIODS_MS, low, high, color=palette()[0], alpha=0.6, lw=0)
    panel.axhline(BREAK_EVEN_PERCENT, color="black", ls=":", lw=1)
    panel.set(xscale="log", xlabel="Period (ms)", ylabel="Added (%)")
    panel.set_ylim(0, 1.5 * max(cost("high", 1), BREAK_EVEN_PERCENT))
    panel.xaxis.set_major_formatter("{x:g}")


def parts(run: Run, summary: Summary) -> Figure | None:
    """For the first and the last workload, between which the others lie."""
    costs = _costs(summary)
    shown = {name: costs[name] for name in [*costs][:1] + [*costs][-1:]}
    if not shown or (summary.plan.model and summary.plan.model.hardening):
        return None
    fastest = {name: _fastest(summary, cells) for name, cells in shown.items()}
    lines = [
        f"{f'{name}: ' * bool(name)}{_break_even(cell)}." for name, cell in fastest.items() if cell
    ]
    remark = "\n".join([*lines, f"With every core busy; {wording.conditions(summary)}."])
    inches = 1.7 + sum(0.7 + 0.33 * len(cells) for cells in shown.values())
    title = f"{summary.plan.title}: where the cost goes"
    figure = captioned_figure(run, summary, title, remark, inches)
    widths = [2, 1] if lines else [1]
    grid = figure.subplots(len(shown), len(widths), squeeze=False, width_ratios=widths)
    for panels, (name, cells) in zip(grid, shown.items(), strict=True):
        _stack_parts(panels[0], cells)
        panels[0].set_title(name)
        if cell := fastest[name]:
            _by_period(panels[1], cell)
    handles, labels = grid[0][0].get_legend_handles_labels()
    count = len(PER_REQUEST + PER_ROUND)
    figure.legend(handles[:count], labels[:count], loc="outside right center", fontsize="small")
    return figure
