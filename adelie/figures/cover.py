# SPDX-License-Identifier: GPL-2.0-only
"""FLARE's figures: how the addresses around the kernel look, and what the cover costs."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adelie.figures import wording
from adelie.figures.breakdowns import captioned_figure, horizontal
from adelie.figures.layout import palette
from adelie.figures.summary import Summary
from adelie.results.schema import Run

_LONGEST_ARM = 100
_PROFILES = {
    "fig8": ("Presence and page size around the kernel", ["Present", "Page size (KiB)"]),
    "fig9": ("Executability around the kernel", ["Executable"]),
}


def _profile(run: Run, summary: Summary, title: str, wholes: Sequence[str]) -> Figure:
    remark = "Read from the page tables of one boot each. These are not timings."
    if len(wholes) > 1:
        remark += " An absent page has the size at which the walk ends."
    figure = captioned_figure(run, summary, title, remark, 1.4 + 1.7 * len(wholes))
    panels = figure.subplots(len(wholes), sharex=True, squeeze=False)[:, 0]
    for panel, whole in zip(panels, wholes, strict=True):
        for cell, colour, width in zip(summary.cells, palette(), (4, 1.5), strict=False):
            parts = cell.breakdown.get(whole, {})
            offsets, values = [*map(float, parts)], [v / cell.repeats for v in parts.values()]
            label = cell.variant.label
            panel.step(offsets, values, where="post", color=colour, lw=width, label=label)
        panel.set_ylabel(whole)
        if "KiB" in whole:
            panel.set_yscale("log")
            panel.set_yticks([4, 2048], ["4", "2,048"])
            panel.minorticks_off()
        else:
            panel.set_yticks([0, 1], ["no", "yes"])
        panel.margins(x=0, y=0.2)
    panels[0].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    panels[-1].set_xlabel("Offset from the kernel's base (MiB)")
    return figure


def _bars(panel: Axes, run: Run, summary: Summary) -> None:
    compared = next((cell.comparisons for cell in summary.cells if cell.comparisons), {})
    metrics = [m for m in summary.series.metrics if m.compare == "ratio" and m.name in compared]
    for row, estimate in enumerate(compared[metric.name] for metric in metrics):
        value, low, high = (100 * (ratio - 1) for ratio in (estimate.value, *estimate.bounds))
        high = min(high, value + _LONGEST_ARM)
        panel.barh(row, value, color=palette()[1], edgecolor="black", linewidth=0.4)
        panel.errorbar(value, row, xerr=[[value - low], [high - value]], color="black", lw=0.8)
        panel.annotate(
            f"{value:+.1f}", (max(high, 0), row), (3, 0), textcoords="offset points", va="center"
        )
    if metrics:
        horizontal(panel, [metric.label for metric in metrics])
    what = "Instructions" if summary.series.clock == "icount" else "Time"
    panel.set_title(f"{what} ({wording.accelerator(run, summary.series.clock)})")
    panel.set_xlabel("Added by flare=on (%)")
    panel.use_sticky_edges = False
    panel.margins(x=0.25)


def _overheads(run: Run, summaries: Sequence[Summary]) -> Figure:
    remark = f"The tables' ratios and intervals, cut off {_LONGEST_ARM} points above the value."
    figure = captioned_figure(run, summaries[0], "What FLARE costs", remark, 3.4)
    panels = figure.subplots(1, len(summaries), squeeze=False)[0]
    for panel, summary in zip(panels, summaries, strict=True):
        _bars(panel, run, summary)
    return figure


def figures(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    stem = summaries[0].plan.figure
    for summary in (s for s in summaries if any(cell.breakdown for cell in s.cells)):
        for name, (title, wholes) in _PROFILES.items():
            yield f"{stem}-{name}", _profile(run, summary, title, wholes)
    yield f"{stem}-costs", _overheads(run, summaries)
