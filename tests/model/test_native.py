# SPDX-License-Identifier: GPL-2.0-only
"""The programs that run the kernel's trampoline on the host. Their times are for the benchmarks."""

import pytest

from adelie.experiments import create_experiment
from adelie.experiments.base import SampleError
from adelie.experiments.definition import load_plan
from adelie.settings import Settings


@pytest.fixture
def built(tmp_path):
    def build(name):
        plan = load_plan(name, Settings(), "quick")
        experiment = create_experiment(plan, None, tmp_path)
        experiment.build([])
        return experiment

    return build


def test_the_priced_calls_are_the_kernels_own(built):
    """IOCTL counts the same in a guest: what wrappers, and then stacks, add to a plain call."""
    values = built("PRICES").measure("host", {}, lambda: None)
    counted = [values[f"{event}_instructions"] for event in ("wrapped", "switched", "stub")]
    assert counted == [303 - 278, 312 - 278, 3]
    assert 0 < values["instruction_low"] <= values["instruction_high"]


def test_a_workload_that_is_refused_gives_no_number(built):
    with pytest.raises(SampleError, match="at most 6 wrapped calls"):
        built("VALIDATE").measure("host", {"calls": 7, "period": 1000}, lambda: None)
