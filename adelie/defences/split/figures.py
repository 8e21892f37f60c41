# SPDX-License-Identifier: GPL-2.0-only
"""Split Kernel's figures: the size of the code, system calls, and whole use cases."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from adelie.figures import wording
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


def _selftest_rows(summary: Summary) -> list[list[str]]:
    rows = [["Checks", "Tests", "Passed", "Failed", "Tests that differ"]]
    for variant in summary.series.variants:
        cells = [cell for cell in summary.cells if cell.variant == variant]
        sums = [sum(cell.means[name].value for cell in cells) for name in ("passed", "failed")]
        differ = sum(any(found.value for found in cell.comparisons.values()) for cell in cells)
        numbers = [len(cells), *sums, *[differ] * bool(variant.baseline)]
        rows.append([variant.label, *(f"{number:.0f}" for number in numbers), ""][: len(rows[0])])
    return rows


def _selftests(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    (summary,) = summaries
    remark = "summary.csv has each test. Some need what these small kernels lack, and fail on all."
    figure = captioned_figure(run, summary, summary.plan.title, remark, 2.5)
    yield summary.plan.figure, with_table(figure, _selftest_rows(summary))


LAYOUTS = {
    "split": Layout(figures),
    "selftests": Layout(_selftests, lambda summary: iter(wording.aligned(_selftest_rows(summary)))),
}
