# SPDX-License-Identifier: GPL-2.0-only
"""Spin checks the model of calls against moves, and finds the fault when a safeguard is out."""

import os
import subprocess
from pathlib import Path

import pytest

from adelie.tools import tools

pytestmark = pytest.mark.checked
SLOW = pytest.mark.slow

MIGRATING = "calls.pml CPUS=2 TASKS=2 TURNS=1 ROUNDS=1"
REUSING = "calls.pml CPUS=2 TASKS=1 TURNS=2 ROUNDS=3"
IDLING = "calls.pml CPUS=1 TASKS=1 TURNS=3 ROUNDS=2 IDLE"
EVERYTHING = "calls.pml CPUS=2 TASKS=1 TURNS=2 ROUNDS=1 IDLE"  # 150 million states, in 8 GB
WAKING = "dormancy.pml"


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    path = os.pathsep.join([tools("checks").path, tools().path])

    def run(words):
        model, *macros = words.split()
        options = {"cwd": tmp_path_factory.mktemp("spin"), "env": {"PATH": path}, "text": True}
        for step in (
            ["spin", "-a", *(f"-D{macro}" for macro in macros), Path(__file__).with_name(model)],
            ["gcc", "-O1", "-w", "-static", "-DSAFETY", "-DCOLLAPSE", "-DMEMLIM=9999", "pan.c"],
            ["./a.out", "-m1000000", "-w24", "-n"],
        ):
            done = subprocess.run(step, capture_output=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    "macros",
    [MIGRATING, REUSING, IDLING, *(pytest.param(m, marks=SLOW) for m in (WAKING, EVERYTHING))],
)
def test_no_order_unmaps_a_call_or_leaves_an_old_address(check, macros):
    report = check(macros)
    print(report)
    assert "errors: 0" in report
    assert "not completed" not in report
    assert "too small" not in report


@pytest.mark.parametrize(
    ("macros", "broken"),
    [
        (f"{MIGRATING} NO_BARRIER", "mapped[g]"),
        (f"{MIGRATING} NO_COUNT_BACK", "mapped[g]"),
        (f"{IDLING} NO_MOVER_MB", ""),
        (f"{IDLING} NO_CATCH_UP", "stale[c]"),
        (f"{IDLING} NO_NMI_FLUSH", "stale[c]"),
        (f"{IDLING} NO_TAKEN", "retired["),
        (f"{WAKING} NO_FIRST_MOVE", "interrupts_off"),
        (f"{WAKING} NO_SECOND", "interrupts_off"),
        pytest.param(f"{WAKING} NO_ANNOUNCEMENT", "dormant", marks=SLOW),
        (f"{WAKING} NO_WAKING_FOR_LATE_CALLS", "put_to_sleep"),
    ],
)
def test_each_safeguard_is_needed(check, macros, broken):
    (line, *_) = (line for line in check(macros).splitlines() if line.startswith("pan:1"))
    assert "assertion violated" in line
    assert broken in line
