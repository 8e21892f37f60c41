# SPDX-License-Identifier: GPL-2.0-only
"""Write an experiment's figures, each as PDF and PNG."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from adelie.core.paths import data_dir
from adelie.figures import modelled
from adelie.figures.layouts import layout_of
from adelie.figures.summary import Summary
from adelie.results.schema import Run


def _save(figure: Figure, path: Path, metadata: dict[str, None]) -> None:
    """By way of memory: Matplotlib's PDF writer trips over itself when a write fails."""
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:], metadata=metadata)
    path.write_bytes(content.getvalue())


def _figures(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    """Beside nothing but an emulator's timings, the model's figure has the paper's number."""
    plan = summaries[0].plan
    model = next((s for s in summaries if plan.model and s.series.clock == "model"), None)
    others = [s for s in summaries if s is not model and s.series.clock != "events"]
    leads = model and all(summary.emulated for summary in others)
    if model:
        yield plan.figure + ("" if leads else "-model"), modelled.ranges(run, model)
        if parts := modelled.parts(run, model):
            yield f"{plan.figure}-cost", parts
    if others:
        for name, figure in layout_of(plan).figures(run, others):
            yield name + ("-emulated" if leads else ""), figure


def draw(run: Run, summaries: Sequence[Summary], out: Path) -> list[Path]:
    written = []
    with matplotlib.style.context(["default", data_dir("plots") / "figure.mplstyle"]):
        for name, figure in _figures(run, summaries):
            pdf, png = out / f"{name}.pdf", out / f"{name}.png"
            _save(figure, pdf, {"CreationDate": None})  # The same run, the same bytes.
            _save(figure, png, {})
            written += [pdf, png]
    return written
