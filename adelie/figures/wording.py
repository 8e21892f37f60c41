# SPDX-License-Identifier: GPL-2.0-only
"""The words and number formats that the table and the figures share."""

import math
from collections.abc import Sequence

import pandas as pd

from adelie.figures.summary import Summary
from adelie.results.schema import COUNTING, Axis, Plan, Point, Run, Value
from adelie.results.statistics import Estimate

_ACCELERATORS = {
    "tcg": ("emulated", "emulated (QEMU TCG), not hardware timings"),
    "kvm": ("KVM", "under KVM"),
    "virtualbox": ("VirtualBox", "under VirtualBox"),
    "hypervisor": ("virtual machine", "in a virtual machine"),
}
"""In a title, and in a sentence. Any other, such as 'hardware', is shown as it is."""


def number(value: float) -> str:
    """Three significant digits or more, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"


def change(value: float, compare: str, decimals: int = 2) -> str:
    """A ratio, or a difference with its sign."""
    if abs(value) >= 1e5:
        return f"{value:.3g}"
    return f"{value:.{decimals}f}" if compare == "ratio" else f"{value:+.1f}"


def comparison(estimate: Estimate, compare: str) -> str:
    """With its interval, and then a star if that leaves out 'no change', or else a space."""
    low, high = estimate.bounds
    decimals = 3 if high - low < 0.02 else 2
    value, low_text, high_text = (change(v, compare, decimals) for v in (estimate.value, low, high))
    if estimate.interval is None:
        return value + " "
    mark = "*" if estimate.excludes(1 if compare == "ratio" else 0) else " "
    return f"{value} [{low_text}, {high_text}]{mark}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A name at the left, and the other columns to the right."""
    frame = pd.DataFrame(rows)
    frame[0] = frame[0].str.ljust(frame[0].str.len().max())
    return [line.rstrip() for line in frame.to_string(header=False, index=False).split("\n")]


def axis_value(axis: Axis, value: Value) -> str:
    if axis.unit == "B" and isinstance(value, int):
        for unit, size in (("MiB", 1 << 20), ("KiB", 1 << 10)):
            if value % size == 0:
                return f"{value // size} {unit}"
    return f"{value} {axis.unit}".strip()


def point(axes: Sequence[Axis], values: Point) -> str:
    return "; ".join(f"{axis.label} {axis_value(axis, values[axis.name])}" for axis in axes)


def accelerator(summary: Summary) -> str:
    """A word for a title."""
    name = summary.boot.accelerator
    fixed = {"native": "native", "model": "modelled", **dict.fromkeys(COUNTING, "counted")}
    if summary.series.exact:
        return "counted"
    return fixed.get(summary.series.clock) or _ACCELERATORS.get(name, [name])[0]


def _modelled(summary: Summary) -> str:
    if not (model := summary.plan.model):
        return "modelled from this host's prices, which were taken first"
    if model.calls:
        return "modelled from counts and this host's prices, for the calls alone"
    if not any(variant.period_ms for variant in summary.series.variants):
        return "modelled from counts and this host's prices"
    return (
        f"modelled from counts and this host's prices; shootdowns are extrapolated from 2 cores "
        f"to {model.cores}"
    )


def conditions(summary: Summary) -> str:
    """How its values were taken."""
    series, boot = summary.series, summary.boot
    if series.clock == "model":
        return _modelled(summary)
    if series.exact and series.clock not in COUNTING:
        return "exact counts, not timings"
    if series.clock in ("native", "host"):
        return "measured natively on the host"
    if series.clock in COUNTING:
        text = "instructions counted by the emulator, not time"
    else:
        _, how = _ACCELERATORS.get(boot.accelerator, ("", f"on {boot.accelerator}"))
        cpus = f"{boot.cpus} server CPU{'s' * (boot.cpus > 1)}"
        text = f"{how}; {cpus}" if series.clock == "wall" else how
    return text + ("; return-thunk mitigations off in every kernel" if boot.thunks_off else "")


def origin(run: Run, only: Plan | None = None) -> str:
    guests = [boot for boot in run.boots if boot.clock != "host"]
    releases = ", ".join(dict.fromkeys(boot.source_version for boot in guests or run.boots))
    last = max((sample.taken for sample in run.samples), default=run.started)
    until = f" to {last:%Y-%m-%d}" * (last.date() > run.started.date())
    sizes = " and ".join(sorted({run.size_of(plan) for plan in ([only] if only else run.plans)}))
    return f"Run of {run.started:%Y-%m-%d %H:%M %Z}{until}, {sizes} sizes; Linux {releases}"


def shortfall(run: Run, plan: Plan) -> str | None:
    """What an unfinished experiment lacks."""
    planned = sum(key.experiment == plan.name for key in run.planned())
    missing = sum(key.experiment == plan.name for key in run.missing())
    failed = sum(sample.experiment == plan.name for sample in run.failures())
    if not missing:
        return None
    text = f"Partial: {planned - missing} of {planned} samples"
    return text + (f", and {failed} failed" if failed else "")
