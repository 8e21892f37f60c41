# SPDX-License-Identifier: GPL-2.0-only
"""Shuffler's Figures 5 to 11."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from adelie.defences.shuffler.wholes import MEMORY, SHUFFLE_PHASES
from adelie.figures.costs import overheads
from adelie.figures.layouts import Layout
from adelie.figures.panels import captioned_figure, horizontal, palette, with_table
from adelie.figures.summary import Cell, Summary
from adelie.results.schema import Run

_PROGRAMS = {
    "sqlite": "SQLite",
    "lua": "Lua",
    "bzip2": "bzip2",
    "duktape": "Duktape",
    "cpython": "CPython",
    "perl": "Perl",
}
_ALL = {**_PROGRAMS, "nginx": "nginx, one worker"}
_PHASES = {
    "layout": "Draw a layout",
    "code": "Copy and patch code",
    "tables": "Fill the tables",
    "stacks": "Have stacks moved",
    "erase": "Erase old code",
    "paused": "The program moves its stack",
}
_USUAL = "50ms"
_STATIC = ("unencrypted", "once")


def _parts(cell: Cell | None, program: str, whole: str) -> dict[str, float]:
    parts = cell.breakdown.get(f"{program}, {whole}", {}) if cell else {}
    return {name: total / cell.repeats for name, total in parts.items() if cell}


def _measured(cell: Cell) -> dict[str, str]:
    return {name: label for name, label in _ALL.items() if _parts(cell, name, MEMORY)}


def _phases(run: Run, summary: Summary, cell: Cell) -> Figure:
    remark = "At a period of 50 ms. All but the last part is CPU time of the shuffling thread."
    figure = captioned_figure(run, summary, "One shuffle", remark, 3.4)
    programs = _measured(cell)
    panel, left = figure.subplots(), [0.0] * len(programs)
    for (phase, label), colour in zip(_PHASES.items(), palette()[1:], strict=False):
        widths = [_parts(cell, program, SHUFFLE_PHASES).get(phase, 0) for program in programs]
        panel.barh(range(len(left)), widths, 0.7, left, color=colour, ec="k", lw=0.4, label=label)
        left = [a + b for a, b in zip(left, widths, strict=True)]
    horizontal(panel, list(programs.values()))
    panel.set_xlabel("ms")
    figure.legend(loc="outside right center")
    return figure


def _memory(run: Run, summary: Summary, native: Cell, shuffled: Cell) -> Figure:
    remark = (
        "At 50 ms. The code includes libc's and the runtime's. The rest is peak resident memory."
    )
    figure = captioned_figure(run, summary, "Memory in MiB", remark, 2.8)
    rows = [["Program", "Moving code", "Native", "Shuffled", "Added"]]
    for program, label in _measured(shuffled).items():
        before, after = (_parts(cell, program, MEMORY) for cell in (native, shuffled))
        sizes = [after["code"], before["peak"], after["peak"], after["peak"] - before["peak"]]
        rows.append([label, *(f"{size:.1f}" for size in sizes)])
    return with_table(figure, rows)


def figures(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    (summary,) = summaries
    cells = {cell.variant.name: cell for cell in summary.cells}
    periods = [name for name in cells if name != "unencrypted"]
    times, throughput = "Added to the native time (%)", "Change in throughput (%)"
    programs = (*_PROGRAMS, "mean")
    name = summary.plan.figure
    for number, title, axis, inches, variants, metrics in (
        (5, "Programs, by period", times, 6.5, periods, programs),
        (7, "Rewritten code alone", times, 4, _STATIC, programs),
        (8, "nginx on half the cores", throughput, 4, periods, ("pinned",)),
        (9, "nginx and its load on all cores", throughput, 4, periods, ("spread",)),
        (10, "Threaded SQLite, in place of MySQL", throughput, 4, periods, ("threads",)),
    ):
        part = replace(summary, cells=[cells[each] for each in variants if each in cells])
        shown = [m for m in summary.series.metrics if m.name.startswith(metrics)]
        yield f"{name}-fig{number}", overheads(run, [part], title, axis, inches, shown.__contains__)
    if _USUAL in cells:
        yield f"{name}-fig6", _phases(run, summary, cells[_USUAL])
        if "native" in cells:
            yield f"{name}-fig11", _memory(run, summary, cells["native"], cells[_USUAL])


LAYOUTS = {"shuffler": Layout(figures)}
