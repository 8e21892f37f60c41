# SPDX-License-Identifier: GPL-2.0-only
"""Figures of wholes and their parts: the gadget census, and a profile."""

from collections import Counter

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from adelie.figures import wording
from adelie.figures.layout import MIN_WIDTH_INCHES, palette
from adelie.figures.summary import Summary
from adelie.results.schema import CATEGORIES, Run

_FUNCTIONS_SHOWN = 15


def captioned_figure(run: Run, summary: Summary, title: str, remark: str, inches: float) -> Figure:
    figure = Figure(figsize=(MIN_WIDTH_INCHES, inches))
    figure.suptitle(f"{title} ({wording.accelerator(run, summary.series.clock)})")
    shortfall = wording.shortfall(run, summary.plan)
    caption = f"{remark}\n{wording.origin(run)}." + (f" {shortfall}." if shortfall else "")
    figure.supxlabel(caption, fontsize="small", color="0.3")
    return figure


def horizontal(panel: Axes, labels: list[str]) -> None:
    panel.set_yticks(range(len(labels)), labels)
    panel.set_ylim(len(labels) - 0.5, -0.5)
    panel.grid(visible=False, axis="y")
    panel.grid(visible=True, axis="x")


def with_table(figure: Figure, rows: list[list[str]]) -> Figure:
    """The first row is the heading, and the first column names the rows."""
    panel = figure.subplots()
    panel.set_axis_off()
    widths = [0.4, *[0.15] * (len(rows[0]) - 1)]
    table = panel.table(rows, colWidths=widths, loc="center", edges="horizontal")
    table.scale(1, 1.6)
    for (row, column), cell in table.get_celld().items():
        cell.set_text_props(ha="right" if column else "left", weight="normal" if row else "bold")
    return figure


def _subject(summary: Summary) -> str:
    if size := summary.plan.options.get("sample"):
        return f"Debian's kernel, and {size} of its modules drawn at random."
    return "The guests' own small kernel and its modules."


def gadget_classes(run: Run, summary: Summary) -> Figure:
    """The paper's Figure 10: a panel for the kernel and one for modules, with a bar per class."""
    remark = f"Distinct gadgets of each file, by Ropper; exact counts. {_subject(summary)}"
    figure = captioned_figure(run, summary, "Gadgets by their first instruction", remark, 5.5)
    groups: dict[str, dict[str, dict[str, float]]] = {}
    for cell in summary.cells:
        for whole, parts in cell.breakdown.items():
            if whole != CATEGORIES:
                subject, _, part = whole.partition(", ")
                label = "PIC" if cell.variant.baseline else "Non-PIC"
                if whole == "core kernel" and summary.plan.options.get("sample"):
                    label = "Debian's build"
                groups.setdefault(subject, {})[f"{label}, {part}" if part else label] = parts
    if not groups:
        return figure

    every = [parts for bars in groups.values() for parts in bars.values()]
    totals = sum(map(Counter, every), Counter[str]())
    classes = [name for name, _ in totals.most_common()]
    panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for panel, (subject, bars) in zip(panels, groups.items(), strict=True):
        height = 0.82 / len(bars)
        for index, ((label, parts), colour) in enumerate(
            zip(bars.items(), palette(), strict=False)
        ):
            offset = (index - (len(bars) - 1) / 2) * height
            panel.barh(
                [row + offset for row in range(len(classes))],
                [parts.get(name, 0) for name in classes],
                height,
                color=colour,
                edgecolor="black",
                linewidth=0.4,
                label=f"{label}: {sum(parts.values()):,.0f}",
            )
        horizontal(panel, classes)
        panel.set(title=subject.capitalize(), xlabel="Gadgets")
        panel.xaxis.set_major_formatter(EngFormatter())
        panel.legend(loc="lower right")
    return figure


def category_rows(summary: Summary) -> list[list[str]]:
    """The paper's Table 2, with its heading."""
    columns = {
        "PIC" if cell.variant.baseline else "Non-PIC": cell.breakdown.get(CATEGORIES, {})
        for cell in summary.cells
    }
    names = dict.fromkeys(name for counts in columns.values() for name in counts)
    return [
        ["Kinds of gadget", *columns],
        *([n.capitalize(), *(f"{c.get(n, 0):,.0f}" for c in columns.values())] for n in names),
        ["Number of modules", *(f"{sum(counts.values()):,.0f}" for counts in columns.values())],
    ]


def module_categories(run: Run, summary: Summary) -> Figure:
    remark = f"A static classification; no chain is built. {_subject(summary)}"
    figure = captioned_figure(
        run, summary, "Modules by the kinds of gadget that they contain", remark, 2.4
    )
    return with_table(figure, category_rows(summary))


def profile(run: Run, summary: Summary) -> Figure:
    title, parts = next(item for cell in summary.cells for item in cell.breakdown.items())
    total = sum(parts.values()) or 1
    remark = (
        f"{total:,.0f} samples of perf's cpu-clock. Time with interrupts off is charged to the "
        "function that turns them on."
    )
    figure = captioned_figure(run, summary, f"Where randmod's time goes: {title}", remark, 4.5)
    ranked = sorted(parts.items(), key=lambda item: -item[1])
    shown = dict(ranked[:_FUNCTIONS_SHOWN])
    if rest := ranked[_FUNCTIONS_SHOWN:]:
        shown[f"{len(rest)} others"] = sum(count for _, count in rest)
    panel = figure.subplots()
    shares = [100 * count / total for count in shown.values()]
    bars = panel.barh(range(len(shown)), shares, color=palette()[1], edgecolor="black", lw=0.4)
    panel.bar_label(bars, fmt="%.1f", padding=2, fontsize="small")
    horizontal(panel, list(shown))
    panel.set_xlabel("Share of samples (%)")
    return figure
