# SPDX-License-Identifier: GPL-2.0-only
"""BOOT and SYSCALLS."""

import pytest

from adelie.bench import new_run
from adelie.bench.runner import Runner
from adelie.bench.schedule import schedule
from adelie.build.kernel import build_compressed
from adelie.defences.monitor.experiments.boot import split_phases
from adelie.defences.monitor.loader import Method
from adelie.defences.monitor.microvm import MicroBoot
from adelie.defences.monitor.phases import COUNTED_PHASES, PHASES
from adelie.experiments.base import SampleError
from adelie.report.plot import run_plot
from adelie.settings import Settings

PANIC = "[    0.41] Kernel panic - not syncing: No working init found."


def test_the_phases_add_up_to_the_time_to_init():
    marks = {"S": 0.125, "D": 0.25, "P": 0.5, "R": 0.5625, "K": 0.625, "I": 1.5}
    assert split_phases(MicroBoot(marks, [], None), Method.BZIMAGE) == {
        "monitor": 125,
        "set-up": 125,
        "decompression": 250,
        "parsing": 62.5,
        "relocation": 62.5,
        "kernel": 875,
    }


@pytest.mark.parametrize(
    ("marks", "console", "method", "cause"),
    [
        ("", [], Method.DIRECT, "marks '', not 'KI'; its last words: none"),
        ("K", ["earlier", "stuck here", ""], Method.KASLR, "last words: stuck here"),
        ("KI", [], Method.BZIMAGE, "not 'SDPRKI'"),
        ("KI", [PANIC], Method.DIRECT, "No working init"),
    ],
)
def test_a_boot_that_went_wrong_is_no_number(marks, console, method, cause):
    with pytest.raises(SampleError, match=cause):
        split_phases(MicroBoot(dict.fromkeys(marks, 1.0), console, None), method)


def test_each_way_of_loading_gets_boots_of_its_own():
    sessions = schedule(new_run(Settings(), ["SYSCALLS"], None))
    assert {session.method for session in sessions} == {"direct", Method.KASLR, Method.FGKASLR}
    assert all(batch.variant.boot == s.method for s in sessions for batch in s.batches)


@pytest.mark.vm
def test_the_small_kernel_is_timed_by_each_method_and_drawn(settings, testbed, tmp_path):
    run = new_run(settings, ["BOOT"], None)
    (plan,) = run.plans
    plan.options |= {"close_boots": 1, "loads": 1}
    plan.axes[0].values = ["fgkaslr-small"]
    for series in plan.series:
        series.repeats, series.variants = 1, series.variants[:4]
    runner = Runner(run, testbed, tmp_path)
    runner.build()
    runner.measure(tmp_path)

    assert not run.missing()
    boots = {sample.variant: sample for sample in run.samples if sample.clock == "local"}
    for name, sample in boots.items():
        phases = sample.breakdown[PHASES]
        assert sum(phases.values()) == pytest.approx(sample.values["total"])
        assert ("decompression" in phases) == (name == "lz4")
    counted = {sample.variant: sample for sample in run.samples if sample.clock == "icount"}
    for name, sample in counted.items():
        phases = sample.breakdown[COUNTED_PHASES]
        assert sum(phases.values()) == pytest.approx(sample.values["total"])
        assert phases["kernel"] == pytest.approx(counted["direct"].values["total"], rel=0.3)
        assert (phases.get("decompression", 0) > 1) == (name == "lz4")
        assert min(sample.values["steps"], sample.values["exits"]) > 1
    run_plot(tmp_path, tmp_path / "plots")
    assert {"boot-fig9", "boot-loader", "boot-counted"} < {
        path.stem for path in tmp_path.glob("plots/*.pdf")
    }


@pytest.mark.vm
@pytest.mark.slow
def test_the_tools_tree_can_make_each_kind_of_bzimage(settings, testbed):
    (plan,) = new_run(settings, ["BOOT"], None).plans
    schemes = {v.options.get("scheme") for series in plan.series for v in series.variants} - {None}
    recipe = testbed.built("fgkaslr-small").recipe
    sizes = {build_compressed(recipe, scheme).stat().st_size for scheme in schemes}
    assert len(sizes) == len(schemes) == 7
