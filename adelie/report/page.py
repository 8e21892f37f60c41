# SPDX-License-Identifier: GPL-2.0-only
"""The report: one page that needs no other file, and its verdicts as CSV."""

import base64
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from adelie.figures import wording
from adelie.figures.export import Row, write_rows
from adelie.figures.summary import Summary
from adelie.figures.text import describe_series
from adelie.report.claims import read_claims, read_papers
from adelie.report.controls import controls
from adelie.report.verdicts import Evidence, Finding, Verdict, find
from adelie.results.schema import Run

_COLUMNS = (
    "claim source text paper verdict reason note experiment decides clock metric measure "
    "at_least at_most cases worst_case ours low high"
)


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


def _basis(run: Run, evidence: Evidence) -> str:
    series = evidence.summary.series
    if series.exact:
        return "exact count"
    if series.clock == "icount":
        return "instruction count"
    return f"measured, {wording.accelerator(run, series.clock)}"


def _shown(run: Run, evidence: Evidence) -> dict[str, str]:
    margin, estimate = evidence.margin, evidence.estimate

    def show(value: float) -> str:
        if margin.of == "mean":
            return wording.number(value)
        return wording.change(value, margin.of, 3)

    limits = {"at least": margin.at_least, "at most": margin.at_most}
    worst = f"worst of {evidence.cases}: " * (evidence.cases > 1)
    return {
        "value": f"{show(estimate.value)} {_measure(evidence)}",
        "what": f"{evidence.metric.label}; {worst}{_case(evidence)}",
        "interval": " to ".join(map(show, estimate.interval or ())) or "none",
        "margin": ", ".join(f"{word} {at:g}" for word, at in limits.items() if math.isfinite(at)),
        "basis": _basis(run, evidence),
    }


def _rows(finding: Finding) -> Iterator[Row]:
    claim = finding.claim
    row: Row = {
        "claim": claim.id,
        **claim.model_dump(include={"source", "text", "paper", "note", "experiment"}),
        "verdict": str(finding.verdict),
        "reason": finding.reason,
    }
    if not finding.evidence:
        yield row
    for evidence in finding.evidence:
        low, high = evidence.estimate.interval or (None, None)
        yield row | {
            "decides": evidence is finding.evidence[0],
            **evidence.margin.model_dump(exclude={"of"}, exclude_defaults=True),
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
    sections = [
        {
            "plan": plan,
            "shortfall": wording.shortfall(run, plan),
            "images": {
                path.stem: base64.b64encode(path.read_bytes()).decode()
                for path in figures.get(plan.name, [])
                if path.suffix == ".png"
            },
            "tables": ["\n".join(describe_series(run, s)) for s in summaries if s.plan is plan],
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
        emulated=any(b.clock in ("wall", "local") and b.accelerator == "tcg" for b in run.boots),
        counts={verdict: counts[verdict] for verdict in Verdict},
        findings=[(f, [_shown(run, evidence) for evidence in f.evidence]) for f in findings],
        controls=list(controls(run, summaries)),
        sections=sections,
        tests={plan.name for plan in run.plans},
        boots={(b.kernel, b.clock, b.append): b for b in run.boots}.values(),
    )


def write_report(
    run: Run, summaries: Sequence[Summary], figures: Mapping[str, Sequence[Path]], out: Path
) -> list[Path]:
    """`figures` has the files that were drawn for each experiment."""
    findings = [find(claim, run, summaries) for claim in read_claims()]
    page = out / "report.html"
    page.write_text(_render(run, summaries, findings, figures), encoding="utf-8")
    rows = (row for finding in findings for row in _rows(finding))
    return [page, write_rows(out / "claims.csv", _COLUMNS.split(), rows)]
