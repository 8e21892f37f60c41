# SPDX-License-Identifier: GPL-2.0-only
"""BOOT's figures: bars of a boot's phases, for a choice of its variants, and the loader's time."""

from collections.abc import Iterator, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adelie.defences.monitor.phases import COUNTED_PHASES, PHASES
from adelie.figures import wording
from adelie.figures.layouts import Layout
from adelie.figures.panels import captioned_figure, horizontal, label_after, palette, with_table
from adelie.figures.summary import Cell, Summary
from adelie.results.schema import Run
from adelie.results.statistics import CONFIDENCE

Parts = Mapping[str, Sequence[str]]
"""Each part of a bar, with the phases that it adds up."""

_STEPS = ("set-up", "decompression", "parsing", "relocation")
_WHOLE: Parts = {"Monitor and firmware": ["monitor"], "Bootstrap": _STEPS, "Kernel": ["kernel"]}
_BOOTSTRAP: Parts = {step.capitalize(): [step] for step in _STEPS}
_MONITOR = ("direct", "kaslr", "fgkaslr")
_FIGURES: dict[str, tuple[str, Parts, Sequence[str]]] = {
    "fig3": ("By compression", _WHOLE, ["bzip2", "lzma", "xz", "gzip", "zstd", "lzo", "lz4-once"]),
    "fig4": ("Compressed or direct", _WHOLE, ["lz4-cold", "direct-cold", "lz4-once", "direct-256"]),
    "fig5": ("The steps of the bootstrap loader", _BOOTSTRAP, ["lz4"]),
    "fig6": (
        "A bootstrap loader with no compression",
        _BOOTSTRAP,
        ["lz4-once", "none", "direct-256"],
    ),
    "fig9": ("By method", _WHOLE, ["lz4", *_MONITOR]),
    "memory": (
        "By guest memory",
        _WHOLE,
        [f"{name}-{mib}" for mib in (256, 512, 1024, 2048) for name in _MONITOR],
    ),
}
_COUNTED: Parts = {"Firmware": ["monitor"], **_BOOTSTRAP, "Kernel": ["kernel"]}
_INTERVALS = f"{CONFIDENCE:.0%} confidence intervals"


def _label_end(panel: Axes, row: int, cell: Cell, metric: str) -> None:
    mean = cell.means[metric]
    high = mean.bounds[1]
    panel.errorbar(mean.value, row, xerr=mean.arms, color="black", linewidth=0.8)
    label_after(panel, wording.number(mean.value), high, row)


def _stack(panel: Axes, row: int, cell: Cell, parts: Parts) -> None:
    phases, left = cell.breakdown.get(PHASES) or cell.breakdown.get(COUNTED_PHASES, {}), 0.0
    for (label, names), colour in zip(parts.items(), palette()[1:], strict=False):
        width = sum(phases.get(name, 0) for name in names) / cell.repeats
        panel.barh(row, width, left=left, color=colour, edgecolor="black", lw=0.4, label=label)
        left += width
    if parts is _WHOLE:
        _label_end(panel, row, cell, "total")
    else:
        label_after(panel, wording.number(left), left, row)


def _rows(
    run: Run, summary: Summary, title: str, remark: str, names: Sequence[str]
) -> tuple[Figure, list[tuple[Axes, int, Cell]]]:
    """A panel for each kernel, and in it a row for each of these variants."""
    labels = {variant.name: variant.label for variant in summary.series.variants}
    names, points = [name for name in names if name in labels], summary.plan.points()
    remark += f" Method: {wording.conditions(summary)}."
    figure = captioned_figure(run, summary, title, remark, 2.1 + 0.3 * len(names))
    panels = figure.subplots(1, len(points), sharey=True, squeeze=False)[0]
    for panel, point in zip(panels, points, strict=True):
        horizontal(panel, [labels[name] for name in names])
        panel.set(
            title=wording.point(summary.plan.axes, point), xlabel=summary.series.metrics[0].unit
        )
        panel.margins(x=0.17)
    cells = (cell for cell in summary.cells if cell.variant.name in names)
    return figure, [(panels[points.index(c.point)], names.index(c.variant.name), c) for c in cells]


def _stacked(figure: Figure, rows: list[tuple[Axes, int, Cell]], parts: Parts) -> Figure:
    for panel, row, cell in rows:
        _stack(panel, row, cell, parts)
    handles, labels = rows[0][0].get_legend_handles_labels()
    figure.legend(handles[: len(parts)], labels[: len(parts)], loc="outside right center")
    return figure


def _phase_figures(run: Run, summary: Summary) -> Iterator[tuple[str, Figure]]:
    measured = {cell.variant.name for cell in summary.cells}
    for name, (title, parts, variants) in _FIGURES.items():
        if measured.isdisjoint(variants):
            continue
        remark = f"To init; means with {_INTERVALS}." if parts is _WHOLE else "Means."
        figure, rows = _rows(run, summary, f"Boot time: {title.lower()}", remark, variants)
        yield name, _stacked(figure, rows, parts)


def _counted_figure(run: Run, summary: Summary) -> Figure:
    names = [v.name for v in summary.series.variants if v.name != "lz4-once"]
    remark = "The guest's own, without repeated ones. The monitor's work is the host's.\n"
    return _stacked(*_rows(run, summary, "A boot's instructions", remark, names), _COUNTED)


def _loader_figure(run: Run, summary: Summary) -> Figure:
    names = [variant.name for variant in summary.series.variants]
    figure, rows = _rows(run, summary, "The loader's own time", f"Means with {_INTERVALS}.", names)
    for panel, row, cell in rows:
        panel.barh(row, cell.means["load"].value, color=palette()[1], edgecolor="black", lw=0.4)
        _label_end(panel, row, cell, "load")
    return figure


def figures(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    for summary in summaries:
        stem = summary.plan.figure
        if summary.series.clock == "native":
            yield f"{stem}-loader", _loader_figure(run, summary)
        elif summary.series.clock == "icount":
            yield f"{stem}-counted", _counted_figure(run, summary)
        else:
            yield from ((f"{stem}-{name}", each) for name, each in _phase_figures(run, summary))


def _sizes(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    (summary,) = summaries
    rows = [["KiB", *(metric.label for metric in summary.series.metrics)]]
    for cell in summary.cells:
        rows.append([f"{cell.point['config']}, {cell.variant.label}"])
        for name, mean in cell.means.items():
            ratio = cell.comparisons.get(name)
            rows[-1].append(f"{mean.value:,.0f}" + (f" ({ratio.value:.2f})" if ratio else ""))
    remark = (
        "Relocations are all that the monitor reads beside vmlinux. In brackets: against KASLR."
    )
    figure = captioned_figure(run, summary, summary.plan.title, remark, 2.5)
    yield summary.plan.figure, with_table(figure, rows)


LAYOUTS = {"boot": Layout(figures), "images": Layout(_sizes)}
