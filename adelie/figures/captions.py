# SPDX-License-Identifier: GPL-2.0-only
"""The words around a figure of means."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from adelie.figures import wording
from adelie.figures.summary import Summary
from adelie.results.schema import SATURATED_BELOW, Run, Variant
from adelie.results.statistics import CONFIDENCE


def variant_label(variant: Variant, summaries: Sequence[Summary], gap: str = "\n") -> str:
    periods = sorted(
        cell.achieved_period_ms
        for summary in summaries
        for cell in summary.cells
        if summary.series.clock == "wall"
        and cell.variant.name == variant.name
        and cell.achieved_period_ms
    )
    if not periods:
        return variant.label
    span = " to ".join(dict.fromkeys(map(wording.number, (periods[0], periods[-1]))))
    return f"{variant.label}{gap}achieved {span} ms"


def _caption(run: Run, summaries: Sequence[Summary]) -> Iterator[str]:
    if summaries[0].plan.caption:
        yield summaries[0].plan.caption
    for summary in summaries:
        metrics = ", ".join(metric.label for metric in summary.series.metrics)
        conditions = wording.conditions(summary)
        yield f"{metrics if summaries[1:] else 'Method'}: {conditions}."
    hatched = any(cell.saturated for summary in summaries for cell in summary.cells)
    if not all(summary.series.exact for summary in summaries):
        yield f"Means with {CONFIDENCE:.0%} confidence intervals." + hatched * (
            f" Hatched: saturated, with under {SATURATED_BELOW:.0%} of the nominal moves."
        )
    shortfall = wording.shortfall(run, summaries[0].plan)
    yield f"{wording.origin(run, summaries[0].plan)}." + (f" {shortfall}." if shortfall else "")


def title(summaries: Sequence[Summary]) -> str:
    timed = min(summaries, key=lambda summary: summary.series.clock == "icount")
    return f"{summaries[0].plan.title} ({wording.accelerator(timed)})"


def add_method(figure: Figure, run: Run, summaries: Sequence[Summary]) -> None:
    figure.supxlabel("\n".join(_caption(run, summaries)), fontsize="small", color="0.3")
