# SPDX-License-Identifier: GPL-2.0-only
from pathlib import Path

import pytest

from adelie.core.errors import AdelieError
from adelie.figures import wording
from adelie.figures.summary import summarize
from adelie.report.page import rerun_options
from adelie.results import store
from adelie.results.combine import combine, run_combine


def of(run, experiment):
    """An experiment's samples, each with its boot in place of the boot's number."""
    samples = (sample for sample in run.samples if sample.experiment == experiment)
    return [(s.model_dump(exclude={"boot"}), run.boots[s.boot]) for s in samples]


def test_each_experiment_comes_from_the_last_run_that_has_it(run_bench, bed):
    first = run_bench("APACHE", "IOCTL", note="before")
    bed.build_id["kaslr"] = "c" * 64
    second = run_bench("IOCTL", repeats=3, note="after")

    run_combine(store.newest_first(store.RESULTS_DIR)[::-1], Path("both"))

    both = store.load(Path("both"))
    assert of(both, "APACHE") == of(first, "APACHE")
    assert of(both, "IOCTL") == of(second, "IOCTL") != of(first, "IOCTL")
    assert not both.missing()
    assert (
        both.note == f"before\nFrom the run of {second.started:%Y-%m-%d %H:%M} UTC: IOCTL.\nafter"
    )


def test_a_run_that_never_reached_an_experiment_does_not_replace_it(run_bench):
    whole = run_bench("IOCTL")
    assert of(combine([whole, whole.model_copy(update={"samples": []})]), "IOCTL") == of(
        whole, "IOCTL"
    )


def test_each_experiment_keeps_its_own_machine(run_bench, bed):
    emulated = run_bench("APACHE")
    bed.accelerator_name = "kvm"
    timed = (s for s in summarize(combine([emulated, run_bench("IOCTL")])) if not s.series.exact)
    machines = {summary.plan.name: wording.accelerator(summary) for summary in timed}
    assert machines == {"APACHE": "emulated", "IOCTL": "KVM"}


def test_each_experiment_keeps_its_size(run_bench):
    quick, full = run_bench("APACHE", "IOCTL"), run_bench("IOCTL", full=True, counted=True)
    for both in (combine([quick, full]), combine([full, combine([quick, full])])):
        assert rerun_options(both) == {"APACHE": "", "IOCTL": "--full --counted "}
        assert ", full and quick sizes;" in wording.origin(both)
        assert {wording.origin(both, plan).count("quick") for plan in both.plans} == {0, 1}
    assert ", full sizes;" in wording.origin(combine([run_bench("IOCTL"), full]))


def test_a_stored_run_is_never_overwritten(run_bench):
    run_bench("APACHE")
    latest = run_bench("IOCTL")
    folders = store.newest_first(store.RESULTS_DIR)
    with pytest.raises(AdelieError, match="already holds a run"):
        run_combine(folders, folders[0])
    assert store.load(folders[0]) == latest
