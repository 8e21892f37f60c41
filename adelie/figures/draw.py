# SPDX-License-Identifier: GPL-2.0-only
"""Write an experiment's figures, each as PDF and PNG."""

import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from adelie.core.paths import data_dir
from adelie.figures.layouts import layout_of
from adelie.figures.summary import Summary
from adelie.results.schema import Run


def _save(figure: Figure, path: Path, metadata: dict[str, None]) -> None:
    """By way of memory: Matplotlib's PDF writer trips over itself when a write fails."""
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:], metadata=metadata)
    path.write_bytes(content.getvalue())


def draw(run: Run, summaries: Sequence[Summary], out: Path) -> list[Path]:
    written = []
    with matplotlib.style.context(["default", data_dir("plots") / "figure.mplstyle"]):
        for name, figure in layout_of(summaries[0].plan).figures(run, summaries):
            pdf, png = out / f"{name}.pdf", out / f"{name}.png"
            _save(figure, pdf, {"CreationDate": None})  # The same run, the same bytes.
            _save(figure, png, {})
            written += [pdf, png]
    return written
