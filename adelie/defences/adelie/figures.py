# SPDX-License-Identifier: GPL-2.0-only
"""Adelie's figures of wholes and their parts: the gadget census, and randmod's profile."""

from collections import Counter
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from adelie.defences.adelie import price_figures
from adelie.defences.adelie.gadgets import CATEGORIES
from adelie.figures import wording
from adelie.figures.layouts import BARS, Layout
from adelie.figures.panels import captioned_figure, horizontal, palette, with_table
from adelie.figures.summary import Summary
from adelie.results.schema import Run

_FUNCTIONS_SHOWN = 15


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


def _census_table(summary: Summary) -> Iterator[str]:
    """Many metrics of few variants, so each metric has a row."""
    rows = [["", *(f"  {cell.variant.label}" for cell in summary.cells)]]
    for metric in summary.series.metrics:
        means = (cell.means[metric.name].value for cell in summary.cells)
        shown = (f"{mean:,.{2 if metric.unit == '%' else 0}f}" for mean in means)
        rows.append([f"{metric.label} ({metric.unit})", *shown])
    yield from wording.aligned([*rows, [""] * len(rows[0]), *category_rows(summary)])


def _census(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    yield summaries[0].plan.figure, gadget_classes(run, summaries[0])
    yield "table2", module_categories(run, summaries[0])


def _profiled(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    yield from BARS.figures(run, summaries)
    for summary in summaries:
        if any(cell.breakdown for cell in summary.cells):
            yield f"{summary.plan.figure}-profile", profile(run, summary)


LAYOUTS = {
    "census": Layout(_census, _census_table),
    "profile": Layout(_profiled),
    "prices": price_figures.PRICES,
    "validation": price_figures.VALIDATION,
}
