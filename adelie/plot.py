# SPDX-License-Identifier: GPL-2.0-only
"""`adelie plot`: tables, figures, CSV and the report from stored results. It boots no guest."""

from pathlib import Path

from adelie.errors import AdelieError
from adelie.figures.draw import draw
from adelie.figures.export import write_csv
from adelie.figures.summary import summarize
from adelie.figures.table import describe
from adelie.report.page import write_report
from adelie.results import store
from adelie.settings import Settings

PLOTS_DIR = Path("plots")


def run_plot(settings: Settings, results: Path | None, out: Path | None) -> None:
    """A stored run describes itself, so `settings` has no say in how it is drawn."""
    folder, out = store.find(results or store.RESULTS_DIR), out or PLOTS_DIR
    run = store.load(folder)
    summaries = summarize(run)
    if not summaries:
        raise AdelieError(
            f"The run in {folder} has no finished sample to draw.",
            "Continue it with `adelie bench --resume`, or name another: adelie plot FOLDER.",
            excerpt="\n".join(f"{s.key}: {s.error}" for s in run.failures()[:5]),
        )

    print(*describe(run, summaries), sep="\n", flush=True)
    try:
        out.mkdir(parents=True, exist_ok=True)
        print(f"Data: {', '.join(map(str, [folder, *write_csv(run, summaries, out)]))}")
        figures = {}
        for plan in run.plans:
            if own := [summary for summary in summaries if summary.plan is plan]:
                figures[plan.name] = draw(run, own, out)
                print(f"{plan.title}: {', '.join(map(str, figures[plan.name]))}")
        print(f"Report: {', '.join(map(str, write_report(run, summaries, figures, out)))}")
    except OSError as error:
        raise AdelieError(
            f"Cannot write to {out}: {error.strerror}.", "Name another folder with --out."
        ) from error
