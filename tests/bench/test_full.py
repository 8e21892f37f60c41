# SPDX-License-Identifier: GPL-2.0-only
"""The paper's sizes. A whole run takes days under emulation, so each gets its hardest sample."""

import os
import subprocess

import pytest

from adelie.bench import new_run
from adelie.bench.runner import Runner
from adelie.defences.adelie.replay import pack_build
from adelie.settings import known_tests
from adelie.tools import tools

pytestmark = [pytest.mark.vm, pytest.mark.slow]

SMALLER = {"MYSQL": {"rows": 20_000}, "KERNBENCH": {"files": 60}}
"""Filling the tables, or compiling everything once, would take hours."""


@pytest.mark.parametrize("name", known_tests())
def test_the_largest_point_of_the_last_variant_gives_a_sample(name, settings, testbed, tmp_path):
    run = new_run(settings, [name], full=True)
    (plan,) = run.plans = [plan for plan in run.plans if plan.name == name]
    plan.options |= SMALLER.get(name, {})
    for axis in plan.axes:
        axis.values = axis.values[-1:]
    for series in plan.series:
        series.repeats, series.variants = 1, series.variants[-1:]

    runner = Runner(run, testbed, tmp_path)
    runner.build()
    runner.measure(tmp_path)
    assert [sample.error for sample in run.samples] == [None] * len(plan.series)


def test_the_whole_compile_has_every_file_that_it_reads(testbed, tmp_path):
    count = pack_build(testbed.built("vanilla").recipe, 0, "build", tmp_path / "build.tar")
    subprocess.run(["tar", "-xf", "build.tar"], cwd=tmp_path, check=True)
    preprocessor = tmp_path / "gcc"
    preprocessor.write_text(f'#!/bin/sh\nexec {tools().program("gcc")} "$@" -M\n')
    preprocessor.chmod(0o755)
    subprocess.run(
        ["make", "--silent", f"--jobs={os.cpu_count()}", "--file=../Makefile"],
        cwd=tmp_path / "build/obj",
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        check=True,
    )
    assert len(list(tmp_path.glob("build/obj/**/*.o"))) == count > 1000
