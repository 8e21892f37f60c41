# SPDX-License-Identifier: GPL-2.0-only
"""The words and number formats that the table and the figures share."""

import math
from collections.abc import Sequence

from adelie.results.schema import Axis, Clock, Plan, Point, Run, Value

_ACCELERATORS = {"tcg": "emulated (QEMU TCG), not hardware timings", "kvm": "under KVM"}


def number(value: float) -> str:
    """Three significant digits or more, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"


def axis_value(axis: Axis, value: Value) -> str:
    if axis.unit == "B" and isinstance(value, int):
        for unit, size in (("MiB", 1 << 20), ("KiB", 1 << 10)):
            if value % size == 0:
                return f"{value // size} {unit}"
    return f"{value} {axis.unit}".strip()


def point(axes: Sequence[Axis], values: Point) -> str:
    return "; ".join(f"{axis.label} {axis_value(axis, values[axis.name])}" for axis in axes)


def conditions(run: Run, clock: Clock) -> str:
    """How the samples of this clock were taken. There must be one."""
    boot = next(boot for boot in run.boots if boot.clock == clock)
    if clock == "icount":
        text = "instructions counted by the emulator, not time"
    else:
        how = _ACCELERATORS.get(boot.accelerator, f"on {boot.accelerator}")
        text = f"{how}; {boot.cpus} server CPU{'s' * (boot.cpus > 1)}"
    return text + ("; return-thunk mitigations off in every kernel" if boot.thunks_off else "")


def origin(run: Run) -> str:
    releases = ", ".join(dict.fromkeys(boot.kernel_release for boot in run.boots))
    return f"Run of {run.started:%Y-%m-%d %H:%M %Z}, {run.size} sizes; Linux {releases}"


def shortfall(run: Run, plan: Plan) -> str | None:
    """What an unfinished experiment lacks."""
    planned = sum(key.experiment == plan.name for key in run.planned())
    missing = sum(key.experiment == plan.name for key in run.missing())
    failed = sum(sample.experiment == plan.name for sample in run.failures())
    if not missing:
        return None
    text = f"Partial: {planned - missing} of {planned} samples"
    return text + (f", and {failed} failed" if failed else "")
