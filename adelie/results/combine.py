# SPDX-License-Identifier: GPL-2.0-only
"""`adelie combine`: one run out of experiments that were run at different times."""

from collections.abc import Sequence
from pathlib import Path

from adelie.core.errors import AdelieError
from adelie.results import store
from adelie.results.schema import Plan, Run


def _note(runs: Sequence[Run], sources: dict[str, Run]) -> str:
    lines = []
    for run in runs:
        names = ", ".join(name for name, source in sources.items() if source is run)
        if names and run is not runs[0]:
            lines.append(f"From the run of {run.started:%Y-%m-%d %H:%M %Z}: {names}.")
        if names and run.note:
            lines.append(run.note)
    return "\n".join(lines)


def combine(runs: Sequence[Run]) -> Run:
    """Each experiment comes whole, with its own baseline, from the last run that measured it."""
    plans: dict[str, Plan] = {}
    sources: dict[str, Run] = {}
    for run in runs:
        measured = {key.experiment for key in run.measured()}
        for plan in run.plans:
            if plan.name in measured or plan.name not in plans:
                plans[plan.name] = plan.model_copy(update={"size": run.size_of(plan)})
                sources[plan.name] = run

    kept = [
        (run.boots[sample.boot], sample)
        for name, run in sources.items()
        for sample in run.samples
        if sample.experiment == name
    ]
    boots = {id(boot): boot for boot, _ in kept}
    numbers = {identity: number for number, identity in enumerate(boots)}
    samples = [sample.model_copy(update={"boot": numbers[id(boot)]}) for boot, sample in kept]
    parts = {"plans": list(plans.values()), "boots": list(boots.values()), "samples": samples}
    inputs = sorted({each for run in sources.values() for each in run.inputs})
    about = {"format": max(run.format for run in runs), "note": _note(runs, sources)}
    return runs[0].model_copy(update={**parts, **about, "inputs": inputs})


def run_combine(places: Sequence[Path], out: Path) -> None:
    run = combine([store.load(store.find(place)) for place in places])
    if (out / store.RUN_FILE).exists():
        raise AdelieError(f"{out} already holds a run.", "Name a new folder with --out.")
    store.save(out, run)
    print(out)
