# SPDX-License-Identifier: GPL-2.0-only
"""Split Kernel's figures: the size of the code, system calls, and whole use cases."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from adelie.figures.costs import overheads
from adelie.figures.layouts import Layout
from adelie.figures.panels import captioned_figure, with_table
from adelie.figures.summary import Summary
from adelie.results.schema import Run

_CODE = "code"
_USES = ("apache", "login", "copy")
_ADDED = "Added to vanilla's (%)"


def _sizes(run: Run, summary: Summary) -> Figure:
    remark = "The functions of vmlinux, without init code and the padding between them."
    figure = captioned_figure(run, summary, "Size of the kernel's code", remark, 2.2)
    cells = {cell.variant.kernel: cell for cell in reversed(summary.cells)}
    rows = [["Kernel", "KiB", "Against vanilla"]]
    for kernel, cell in reversed(cells.items()):
        ratio = cell.comparisons.get(_CODE)
        size = f"{cell.means[_CODE].value:,.0f}"
        rows.append([kernel, size, f"{ratio.value:.2f}" if ratio else ""])
    return with_table(figure, rows)


def figures(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    name = summaries[0].plan.figure
    yield (
        f"{name}-fig3",
        overheads(
            run, summaries, "System calls", _ADDED, 11, lambda m: m.name not in (_CODE, *_USES)
        ),
    )
    for summary in summaries:
        if summary.series.clock == "icount":
            yield f"{name}-table2", _sizes(run, summary)
        else:
            uses = overheads(run, [summary], "Use cases", _ADDED, 4, lambda m: m.name in _USES)
            yield f"{name}-fig4", uses


LAYOUTS = {"split": Layout(figures)}
