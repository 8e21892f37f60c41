# SPDX-License-Identifier: GPL-2.0-only
"""Many costs of few variants, each as a change from the baseline's."""

from collections.abc import Callable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adelie.figures import wording
from adelie.figures.panels import captioned_figure, horizontal, label_after, palette
from adelie.figures.summary import Summary
from adelie.results.schema import Metric, Run

Shown = Callable[[Metric], bool]

_LONGEST_ARM = 100


def _bars(panel: Axes, summary: Summary, axis_label: str, shown: Shown) -> None:
    cells = [cell for cell in summary.cells if cell.comparisons]
    metrics = [m for m in summary.series.metrics if m.compare == "ratio" and shown(m)]
    for index, (cell, colour) in enumerate(zip(cells, palette()[1:], strict=False)):
        height, label = 0.8 / len(cells), cell.variant.label
        for row, estimate in enumerate(cell.comparisons[metric.name] for metric in metrics):
            y = row + (index - (len(cells) - 1) / 2) * height
            value, low, high = (100 * (ratio - 1) for ratio in (estimate.value, *estimate.bounds))
            high = min(high, value + _LONGEST_ARM)
            panel.barh(y, value, height, color=colour, ec="black", lw=0.4, label=label * (row == 0))
            panel.errorbar(value, y, xerr=[[value - low], [high - value]], color="black", lw=0.8)
            label_after(panel, f"{value:+.1f}", max(high, 0), y)
    if cells:
        horizontal(panel, [metric.label for metric in metrics])
    timed = "Throughput" if all(metric.unit.endswith("/s") for metric in metrics) else "Time"
    what = "Instructions" if summary.series.clock == "icount" else timed
    panel.set_title(f"{what} ({wording.accelerator(summary)})")
    panel.set_xlabel(axis_label)
    panel.use_sticky_edges = False
    panel.margins(x=0.25)


def overheads(
    run: Run,
    summaries: Sequence[Summary],
    title: str,
    axis_label: str,
    inches: float,
    shown: Shown = lambda metric: True,
) -> Figure:
    """A panel for each clock."""
    remark = f"The tables' ratios and intervals, cut off {_LONGEST_ARM} points above the value."
    figure = captioned_figure(run, summaries[0], title, remark, inches)
    panels = figure.subplots(1, len(summaries), squeeze=False)[0]
    for panel, summary in zip(panels, summaries, strict=True):
        _bars(panel, summary, axis_label, shown)
    legends = [panel.get_legend_handles_labels() for panel in panels]
    if any(labels != legends[0][1] for _, labels in legends):
        for panel in panels:
            panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07))
    elif len(legends[0][1]) > 1:
        figure.legend(*legends[0], loc="outside right center")
    return figure
