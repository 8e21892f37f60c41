# SPDX-License-Identifier: GPL-2.0-only
"""Adelie in Xen's Dom0."""

import pytest

from adelie.experiments import create_experiment
from adelie.experiments.definition import load_plan


def test_a_kernel_that_is_not_built_for_xen_is_refused(adelie):
    done = adelie("exec", "--boot", "xen-dom0", "--kernel", "kaslr", "--", "true")
    assert done.returncode != 0
    assert "Choose --kernel kaslr-xen" in done.stderr


@pytest.mark.vm
@pytest.mark.slow
def test_a_driver_serves_in_dom0_and_moves_only_when_it_is_told_to(settings, testbed, tmp_path):
    plan = load_plan("XEN", settings, "quick")
    experiment, found = create_experiment(plan, testbed, tmp_path), []
    for variant in plan.series[0].variants:
        experiment.select(variant)
        found.append(experiment.measure("host", {}, lambda: None))
    assert found == [{"served": 500, "changed": 0}, {"served": 500, "changed": 100}]
