# SPDX-License-Identifier: GPL-2.0-only
"""The results as tidy CSV: one value to a row."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd

from adelie.figures.summary import Cell, Summary
from adelie.results.schema import Run
from adelie.results.statistics import Estimate

Row = dict[str, object]

_FORMULA = r"\A(?=[ \n]*[=+@\t\r-])"

_SAMPLE_COLUMNS = (
    "repeat metric unit value seconds period_ms moves achieved_period_ms saturated "
    "kernel_release accelerator thunks_off error note"
)
_SUMMARY_COLUMNS = (
    "metric unit repeats mean mean_low mean_high baseline compare pairs "
    "comparison comparison_low comparison_high achieved_period_ms saturated_repeats"
)


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> Path:
    frame = pd.DataFrame(list(rows), columns=list(columns), dtype=object)
    # An apostrophe keeps a spreadsheet from reading a string as a formula.
    frame.replace(_FORMULA, "'", regex=True).to_csv(path, index=False, lineterminator="\r\n")
    return path


def _sample_rows(run: Run) -> Iterator[Row]:
    series_of = {(plan.name, series.clock): series for plan in run.plans for series in plan.series}
    for sample in run.samples:
        series, boot = series_of[sample.experiment, sample.clock], run.boots[sample.boot]
        period_ms = next(v.period_ms for v in series.variants if v.name == sample.variant)
        row: Row = {
            **sample.model_dump(include={"experiment", "clock", "variant", "repeat", "seconds"}),
            **sample.point,
            **boot.model_dump(include={"kernel_release", "accelerator", "thunks_off"}),
            "period_ms": period_ms,
            "note": run.note,
        }
        if sample.error is not None:
            yield row | {"error": sample.error}
            continue
        for metric in series.metrics:
            yield row | {
                "metric": metric.name,
                "unit": metric.unit,
                "value": sample.values[metric.name],
                "moves": sample.rounds_made,
                "achieved_period_ms": sample.achieved_period_ms,
                "saturated": sample.saturated(period_ms),
            }


def _estimate_columns(name: str, estimate: Estimate) -> Row:
    low, high = estimate.interval or (None, None)
    return {name: estimate.value, f"{name}_low": low, f"{name}_high": high}


def _key(summary: Summary, cell: Cell) -> Row:
    return {
        "experiment": summary.plan.name,
        "clock": summary.series.clock,
        "variant": cell.variant.name,
        **cell.point,
    }


def _summary_rows(summary: Summary) -> Iterator[Row]:
    for cell in summary.cells:
        for metric in summary.series.metrics:
            row: Row = {
                **_key(summary, cell),
                "metric": metric.name,
                "unit": metric.unit,
                "repeats": cell.repeats,
                **_estimate_columns("mean", cell.means[metric.name]),
                "achieved_period_ms": cell.achieved_period_ms,
                "saturated_repeats": cell.saturated,
            }
            if comparison := cell.comparisons.get(metric.name):
                row |= _estimate_columns("comparison", comparison)
                row |= {
                    "baseline": cell.variant.baseline,
                    "compare": metric.compare,
                    "pairs": comparison.count,
                }
            yield row


def _part_rows(summary: Summary) -> Iterator[Row]:
    for cell in summary.cells:
        for whole, parts in cell.breakdown.items():
            for part, count in parts.items():
                yield _key(summary, cell) | {"whole": whole, "part": part, "count": count}


def write_csv(run: Run, summaries: Sequence[Summary], out: Path) -> list[Path]:
    plans = [*run.plans, *(summary.plan for summary in summaries)]
    axes = dict.fromkeys(axis.name for plan in plans for axis in plan.axes)
    files = {
        "samples": (_SAMPLE_COLUMNS, _sample_rows(run)),
        "summary": (_SUMMARY_COLUMNS, chain(*map(_summary_rows, summaries))),
        "parts": ("whole part count", chain(*map(_part_rows, summaries))),
    }
    key = ["experiment", "clock", "variant", *axes]
    return [
        write_rows(out / f"{name}.csv", [*key, *columns.split()], rows)
        for name, (columns, rows) in files.items()
    ]
