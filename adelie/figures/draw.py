# SPDX-License-Identifier: GPL-2.0-only
"""Write an experiment's figures, each as PDF and PNG."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from adelie.core.paths import data_dir
from adelie.defences.flare import figures as cover
from adelie.defences.monitor import figures as boots
from adelie.defences.shuffler import figures as shuffler
from adelie.defences.split import figures as split
from adelie.figures import breakdowns
from adelie.figures.costs import overheads
from adelie.figures.layout import build_figure
from adelie.figures.summary import Summary
from adelie.results.schema import Run

_SEVERAL = {
    "boot": boots.figures,
    "cover": cover.figures,
    "shuffler": shuffler.figures,
    "split": split.figures,
}


def _figures(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    plan = summaries[0].plan
    if plan.layout == "census":
        yield plan.figure, breakdowns.gadget_classes(run, summaries[0])
        yield "table2", breakdowns.module_categories(run, summaries[0])
        return
    if plan.layout in _SEVERAL:
        yield from _SEVERAL[plan.layout](run, summaries)
        return
    if plan.layout == "costs":
        yield plan.figure, overheads(run, summaries, plan.title, "Added to the baseline's (%)", 6.5)
        return
    yield plan.figure, build_figure(run, summaries)
    for summary in summaries:
        if plan.layout == "profile" and any(cell.breakdown for cell in summary.cells):
            yield f"{plan.figure}-profile", breakdowns.profile(run, summary)


def _save(figure: Figure, path: Path, metadata: dict[str, None]) -> None:
    """By way of memory: Matplotlib's PDF writer trips over itself when a write fails."""
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:], metadata=metadata)
    path.write_bytes(content.getvalue())


def draw(run: Run, summaries: Sequence[Summary], out: Path) -> list[Path]:
    written = []
    with matplotlib.style.context(["default", data_dir("plots") / "figure.mplstyle"]):
        for name, figure in _figures(run, summaries):
            pdf, png = out / f"{name}.pdf", out / f"{name}.png"
            _save(figure, pdf, {"CreationDate": None})  # The same run, the same bytes.
            _save(figure, png, {})
            written += [pdf, png]
    return written
