# SPDX-License-Identifier: GPL-2.0-only
"""The report: one page that needs no other file, and its verdicts as CSV."""

import base64
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from adelie.core.progress import format_duration
from adelie.figures import wording
from adelie.figures.export import Row, write_rows
from adelie.figures.summary import Summary
from adelie.figures.text import describe_series
from adelie.report.claims import read_claims, read_papers
from adelie.report.controls import controls
from adelie.report.verdicts import Basis, Evidence, Finding, Verdict, find
from adelie.results.schema import COUNTING, Run

_COLUMNS = (
    "claim source text paper verdict reason note experiment decides clock metric measure "
    "at_least at_most cases worst_case ours low high basis against_paper defence"
)
_LONGEST_SAMPLE = timedelta(hours=1)  # Anything longer was a pause before a resume.


def _measure(evidence: Evidence) -> str:
    metric = evidence.metric
    if evidence.margin.of == "mean":
        return metric.unit
    variants = evidence.summary.series.variants
    baseline = next(each for each in variants if each.name == evidence.cell.variant.baseline)
    against = "vanilla" if baseline.kernel == "vanilla" and not baseline.boot else "the baseline"
    if evidence.margin.of == "ratio":
        return f"times {against}'s"
    return f"{'points' if metric.unit == '%' else metric.unit} more than {against}"


def _case(evidence: Evidence) -> str:
    point = wording.point(evidence.summary.plan.axes, evidence.cell.point)
    return "; ".join(filter(None, [evidence.cell.variant.label, point]))


def rerun_times(run: Run) -> dict[str, str]:
    """How long each experiment took. Its first sample has no start, and counts as its longest."""
    gaps: defaultdict[str, list[float]] = defaultdict(list)
    for before, sample in itertools.pairwise(run.samples):
        gap = sample.taken - before.taken
        if before.experiment == sample.experiment and timedelta() < gap < _LONGEST_SAMPLE:
            gaps[sample.experiment].append(gap.total_seconds())
    return {name: format_duration(sum(each) + max(each)) for name, each in gaps.items()}


def rerun_options(run: Run) -> dict[str, str]:
    """For each experiment, what `adelie bench` needs to take what this run has of it."""
    options = {}
    for plan in run.plans:
        counted = any(series.clock in COUNTING for series in plan.series)
        counted &= not any(series.times_a_guest for series in plan.series)
        options[plan.name] = "--full " * (run.size_of(plan) == "full") + "--counted " * counted
    return options


def shown(evidence: Evidence) -> dict[str, str]:
    """The words and numbers of one margin's row."""
    margin, estimate = evidence.margin, evidence.estimate

    def show(value: float) -> str:
        if margin.of == "mean":
            return wording.number(value)
        return wording.change(value, margin.of, 3)

    limits = {"at least": margin.at_least, "at most": margin.at_most}
    worst = f"worst of {evidence.cases}: " * (evidence.cases > 1)
    interval = " to ".join(map(show, dict.fromkeys(estimate.interval or ())))
    modelled = evidence.basis is Basis.MODELLED
    how = wording.accelerator(evidence.summary) if evidence.basis is Basis.MEASURED else ""
    return {
        "value": f"{interval if modelled else show(estimate.value)} {_measure(evidence)}",
        "what": f"{evidence.metric.label}; {worst}{_case(evidence)}",
        "interval": "" if modelled else interval,
        "margin": ", ".join(f"{word} {at:g}" for word, at in limits.items() if math.isfinite(at)),
        "basis": ", ".join(filter(None, [evidence.basis, how])),
    }


def _rows(finding: Finding) -> Iterator[Row]:
    claim = finding.claim
    row: Row = {
        "claim": claim.id,
        **claim.model_dump(include={"source", "text", "paper", "note", "experiment", "defence"}),
        "verdict": str(finding.verdict),
        "reason": finding.reason,
    }
    if not finding.evidence:
        yield row
    for evidence in finding.evidence:
        low, high = evidence.estimate.interval or (None, None)
        yield row | {
            "decides": evidence is finding.decisive,
            "basis": str(evidence.basis),
            "against_paper": evidence.against_paper,
            **evidence.margin.model_dump(exclude={"of", "about"}, exclude_defaults=True),
            "clock": evidence.margin.clock,
            "measure": _measure(evidence),
            "cases": evidence.cases,
            "worst_case": _case(evidence),
            "ours": evidence.estimate.value,
            "low": low,
            "high": high,
        }


def _render(
    run: Run,
    summaries: Sequence[Summary],
    findings: Sequence[Finding],
    figures: Mapping[str, Sequence[Path]],
) -> str:
    sections: list[dict[str, Any]] = [
        {
            "plan": plan,
            "shortfall": wording.shortfall(run, plan),
            "images": {
                path.stem: base64.b64encode(path.read_bytes()).decode()
                for path in figures.get(plan.name, [])
                if path.suffix == ".png"
            },
            "tables": [
                "\n".join(describe_series(s)) for s in summaries if s.plan.name == plan.name
            ],
        }
        for plan in run.plans
    ]
    counts = Counter(finding.verdict for finding in findings)
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        run=run,
        papers=read_papers(),
        origin=wording.origin(run),
        emulated=any(summary.emulated for summary in summaries),
        counts={verdict: counts[verdict] for verdict in Verdict},
        findings=[(f, [shown(evidence) for evidence in f.evidence]) for f in findings],
        controls=list(controls(run, summaries)),
        sections=sections,
        first_figures={s["plan"].name: next(iter(s["images"]), None) for s in sections},
        figures={name for section in sections for name in section["images"]},
        times=rerun_times(run),
        options=rerun_options(run),
        boots={(b.kernel, b.clock, b.append, b.host_cpu): b for b in run.boots}.values(),
    )


def write_report(
    run: Run, summaries: Sequence[Summary], figures: Mapping[str, Sequence[Path]], out: Path
) -> list[Path]:
    """`figures` has the files that were drawn for each experiment."""
    findings = [find(claim, summaries) for claim in read_claims()]
    page = out / "report.html"
    page.write_text(_render(run, summaries, findings, figures), encoding="utf-8")
    rows = (row for finding in findings for row in _rows(finding))
    return [page, write_rows(out / "claims.csv", _COLUMNS.split(), rows)]
