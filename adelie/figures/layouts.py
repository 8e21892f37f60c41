# SPDX-License-Identifier: GPL-2.0-only
"""The ways of showing an experiment. A defence adds its own as LAYOUTS in its figures.py."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from adelie.core import parts
from adelie.core.errors import AdelieError
from adelie.figures import grid, rows, table
from adelie.figures.costs import overheads
from adelie.figures.summary import Summary
from adelie.results.schema import Plan, Run


@dataclass(frozen=True)
class Layout:
    figures: Callable[[Run, Sequence[Summary]], Iterator[tuple[str, Figure]]]
    """From one experiment's summaries, each figure with the stem of its files."""
    table: Callable[[Summary], Iterator[str]] = table.by_variant


def _bars(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    plan = summaries[0].plan
    yield plan.figure, (grid if plan.axes else rows).build_figure(run, summaries)


def _costs(run: Run, summaries: Sequence[Summary]) -> Iterator[tuple[str, Figure]]:
    plan = summaries[0].plan
    bars = max(len(s.series.metrics) * len(s.cells) for s in summaries)
    inches = min(6.5, 1.8 + 0.2 * bars)
    yield plan.figure, overheads(run, summaries, plan.title, "Added to the baseline's (%)", inches)


BARS = Layout(_bars)


def layout_of(plan: Plan) -> Layout:
    layouts = {"bars": BARS, "costs": Layout(_costs, table.by_metric)}
    for part in parts.modules("figures"):
        layouts |= part.LAYOUTS
    if plan.layout not in layouts:
        raise AdelieError(
            f"{plan.name} has the layout {plan.layout!r}, which this release cannot draw.",
            f"The layouts are {', '.join(layouts)}. For a stored run, update adelie-lts.",
        )
    return layouts[plan.layout]
