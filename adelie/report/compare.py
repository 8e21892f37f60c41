# SPDX-License-Identifier: GPL-2.0-only
"""`adelie compare`: two stored runs side by side."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from adelie.core.errors import AdelieError
from adelie.core.progress import printable
from adelie.figures import wording
from adelie.figures.projection import summarize_with_model
from adelie.figures.summary import Cell, Summary
from adelie.report.claims import read_claims
from adelie.report.verdicts import Verdict, find
from adelie.results import store
from adelie.results.schema import Metric, Run
from adelie.results.statistics import CONFIDENCE, UNPAIRED


def _describe(letter: str, folder: Path, run: Run) -> Iterator[str]:
    yield f"{letter}: {folder}"
    yield f"   {wording.origin(run)}"
    yield from (f"   {cpu}" for cpu in dict.fromkeys(boot.host_cpu for boot in run.boots))
    if run.note:
        yield f"   Note: {run.note}"


def _shared_cells(a: Summary, b: Summary) -> list[tuple[Cell, Cell]]:
    return [
        (first, second)
        for first in a.cells
        for second in b.cells
        if (first.variant.name, first.point) == (second.variant.name, second.point)
    ]


def _shared_metrics(a: Summary, b: Summary) -> list[Metric]:
    others = {(metric.name, metric.unit, metric.compare) for metric in b.series.metrics}
    return [m for m in a.series.metrics if (m.name, m.unit, m.compare) in others]


def _series(a: Summary, b: Summary) -> Iterator[str]:
    cells, metrics = _shared_cells(a, b), _shared_metrics(a, b)
    if not cells or not metrics:
        return
    first_how, second_how = map(wording.conditions, (a, b))
    yield ""
    yield f"{a.plan.name}: {first_how}"
    if first_how != second_how:
        yield f"B was taken differently: {second_how}"
    for name, value in {**a.plan.options, "modules": a.plan.modules}.items():
        if value != (other := {**b.plan.options, "modules": b.plan.modules}.get(name)):
            yield f"They differ in {name}: {value} and {other}"

    rows = []
    for metric in metrics:
        rows.append([f"{metric.label} ({metric.unit})", "A", "B", f"{metric.compare} "])
        for first, second in cells:
            sides = first.values[metric.name], second.values[metric.name]
            change = UNPAIRED[metric.compare](sides[1], sides[0], len(cells) * len(metrics))
            where = [first.variant.label, wording.point(a.plan.axes, first.point)]
            means = (wording.number(cell.means[metric.name].value) for cell in (first, second))
            label = "  " + "; ".join(filter(None, where))
            rows.append(
                [label, *map(" {}".format, means), wording.comparison(change, metric.compare)]
            )
    yield from wording.aligned(rows)


def _verdicts(summaries: Sequence[list[Summary]]) -> Iterator[str]:
    rows = [["Claim", "A", "B"]]
    for claim in read_claims():
        found = [find(claim, side).verdict for side in summaries]
        if set(found) - {Verdict.NOT_TESTED, Verdict.DIFFERS}:
            rows.append([f"{claim.source}: {claim.id}", *(f"  {verdict}" for verdict in found)])
    if rows[1:]:
        yield ""
        yield from wording.aligned(rows)


def run_compare(first: Path, second: Path) -> None:
    folders = [store.find(first), store.find(second)]
    runs = [store.load(folder) for folder in folders]
    summaries = [summarize_with_model(run) for run in runs]
    tables = [
        line
        for a in summaries[0]
        for b in summaries[1]
        if (a.plan.name, a.series.clock) == (b.plan.name, b.series.clock)
        if a.series.clock != "model"  # A range has no samples to compare.
        for line in _series(a, b)
    ]
    if not tables:
        raise AdelieError(
            f"{folders[0]} and {folders[1]} have no measured case in common.",
            "Name two runs of the same tests, at the same size and with the same settings.",
        )
    lines = [
        *(line for side in zip("AB", folders, runs, strict=True) for line in _describe(*side)),
        *tables,
        "",
        f"B against A, unpaired; {CONFIDENCE:.0%} intervals that hold together within each test.",
        "* significant: the interval leaves out 'no change'.",
        *_verdicts(summaries),
    ]
    print(*map(printable, lines), sep="\n")
