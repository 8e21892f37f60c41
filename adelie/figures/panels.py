# SPDX-License-Identifier: GPL-2.0-only
"""What the kinds of figure have in common."""

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adelie.figures import wording
from adelie.figures.summary import Summary
from adelie.results.schema import Run

MIN_WIDTH_INCHES = 8.5
HATCH = "////"
"""Marks a saturated mean."""


def palette() -> list[str]:
    return list(matplotlib.rcParams["axes.prop_cycle"].by_key()["color"])


def captioned_figure(run: Run, summary: Summary, title: str, remark: str, inches: float) -> Figure:
    figure = Figure(figsize=(MIN_WIDTH_INCHES, inches))
    figure.suptitle(f"{title} ({wording.accelerator(summary)})")
    shortfall = wording.shortfall(run, summary.plan)
    origin = wording.origin(run, summary.plan)
    caption = f"{remark}\n{origin}." + (f" {shortfall}." if shortfall else "")
    figure.supxlabel(caption, fontsize="small", color="0.3")
    return figure


def horizontal(panel: Axes, labels: list[str]) -> None:
    panel.set_yticks(range(len(labels)), labels)
    panel.set_ylim(len(labels) - 0.5, -0.5)
    panel.grid(visible=False, axis="y")
    panel.grid(visible=True, axis="x")


def label_after(panel: Axes, text: str, x: float, y: float) -> None:
    panel.annotate(text, (x, y), (3, 0), textcoords="offset points", va="center", size="small")


def with_table(figure: Figure, rows: list[list[str]]) -> Figure:
    """The first row is the heading, and the first column names the rows."""
    panel = figure.subplots()
    panel.set_axis_off()
    longest = [2 + max(map(len, column)) for column in zip(*rows, strict=True)]
    widths = [0.9 * letters / sum(longest) for letters in longest]
    table = panel.table(rows, colWidths=widths, loc="center", edges="horizontal")
    table.scale(1, 1.6)
    for (row, column), cell in table.get_celld().items():
        cell.set_text_props(ha="right" if column else "left", weight="normal" if row else "bold")
    return figure
