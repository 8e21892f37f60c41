# SPDX-License-Identifier: GPL-2.0-only
"""`adelie plot`: tables, figures and CSV from stored results. Nothing here boots a guest."""

from pathlib import Path

from adelie.errors import AdelieError
from adelie.figures.export import write_csv
from adelie.figures.layout import draw
from adelie.figures.summary import summarize
from adelie.figures.table import describe
from adelie.results import store
from adelie.settings import Settings

PLOTS_DIR = Path("plots")


def _find_run(results: Path | None) -> Path:
    """`results` may be a run's file, a run's folder, or a folder of runs."""
    place = results or store.RESULTS_DIR
    if place.is_file() or (place / store.RUN_FILE).exists():
        return place
    if runs := store.newest_first(place):
        return runs[0]
    raise AdelieError(
        f"There are no results in {place.resolve()}.",
        "Run `adelie bench` first, or name a run's folder: adelie plot FOLDER.",
    )


def run_plot(settings: Settings, results: Path | None, out: Path | None) -> None:
    """A stored run describes itself, so `settings` has no say in how it is drawn."""
    folder, out = _find_run(results), out or PLOTS_DIR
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
        written = {"Data": [folder, *write_csv(run, summaries, out)]}
        for plan in run.plans:
            if own := [summary for summary in summaries if summary.plan is plan]:
                written[plan.title] = draw(run, own, out)
    except OSError as error:
        raise AdelieError(
            f"Cannot write to {out}: {error.strerror}.", "Name another folder with --out."
        ) from error
    for title, paths in written.items():
        print(f"{title}: {', '.join(map(str, paths))}")
