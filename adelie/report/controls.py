# SPDX-License-Identifier: GPL-2.0-only
"""Whether a run's own method can be trusted: it finds no change where there is none, and a
planted one where there is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adelie.figures import wording
from adelie.figures.summary import Summary
from adelie.results.schema import Run


@dataclass(frozen=True)
class Control:
    label: str
    conditions: str
    ratio: str
    outcome: str
    passed: bool


def controls(run: Run, summaries: Sequence[Summary]) -> Iterator[Control]:
    for summary in (summary for summary in summaries if summary.plan.name == "CONTROL"):
        for cell in summary.cells:
            for estimate in (e for e in cell.comparisons.values() if e.interval):
                significant = estimate.excludes(1)
                if "waste" in cell.variant.options:
                    slower = (estimate.value > 1) == (summary.series.clock == "icount")
                    passed = significant and slower
                    outcome = "detected" if passed else "not detected"
                else:
                    passed = not significant
                    outcome = "no significant difference" if passed else "a false difference"
                ratio = wording.comparison(estimate, "ratio")[:-1]
                conditions = wording.conditions(run, summary.series)
                yield Control(cell.variant.label, conditions, ratio, outcome, passed)
