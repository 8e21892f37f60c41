# SPDX-License-Identifier: GPL-2.0-only
"""`adelie plot`: tables, figures, CSV and the report from stored results. It boots no guest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from adelie.core import output
from adelie.core.errors import AdelieError
from adelie.core.progress import task
from adelie.figures.draw import draw
from adelie.figures.export import write_csv
from adelie.figures.projection import summarize_with_model
from adelie.figures.summary import Summary
from adelie.figures.text import describe
from adelie.report.page import write_report
from adelie.results import store
from adelie.results.schema import Run

PLOTS_DIR = Path("plots")


def _write(
    run: Run, summaries: Sequence[Summary], out: Path
) -> Iterator[tuple[str, Sequence[Path]]]:
    yield "Data", write_csv(run, summaries, out)
    figures = {}
    for plan in run.plans:
        if own := [summary for summary in summaries if summary.plan.name == plan.name]:
            figures[plan.name] = draw(run, own, out)
            yield plan.title, figures[plan.name]
    yield "Report", write_report(run, summaries, figures, out)


def run_plot(results: Path | None, out: Path | None) -> None:
    """A stored run describes itself, so config.py has no say in how it is drawn."""
    folder, out = store.find(results or store.RESULTS_DIR), out or PLOTS_DIR
    run = store.load(folder)
    summaries = summarize_with_model(run)
    if not summaries:
        raise AdelieError(
            f"The run in {folder} has no finished sample to draw.",
            "Continue it with `adelie bench --resume`, or name another: adelie plot FOLDER.",
            excerpt="\n".join(f"{s.key}: {s.error}" for s in run.failures()[:5]),
        )

    # In one piece, so that a reader such as head cannot leave before the files are written.
    print("".join(f"{line}\n" for line in describe(run, summaries)), end="", flush=True)
    with task("Drawing"), output.replacing(out) as drafts:
        written = [
            (title, [out / path.name for path in paths])
            for title, paths in _write(run, summaries, drafts)
        ]
    written[0][1].insert(0, folder)
    for title, paths in written:
        print(f"{title}: {', '.join(map(str, paths))}")
