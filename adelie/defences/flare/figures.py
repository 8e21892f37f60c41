# SPDX-License-Identifier: GPL-2.0-only
"""FLARE's figures: how the addresses around the kernel look, and what the cover costs."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from adelie.figures.costs import overheads
from adelie.figures.layouts import Layout
from adelie.figures.panels import captioned_figure, palette
from adelie.figures.summary import Summary
from adelie.results.schema import Run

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


def figures(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    stem = summaries[0].plan.figure
    for summary in (s for s in summaries if any(cell.breakdown for cell in s.cells)):
        for name, (title, wholes) in _PROFILES.items():
            yield f"{stem}-{name}", _profile(run, summary, title, wholes)
    yield (
        f"{stem}-costs",
        overheads(run, summaries, "What FLARE costs", "Added by flare=on (%)", 3.4),
    )


LAYOUTS = {"cover": Layout(figures)}
