# SPDX-License-Identifier: GPL-2.0-only
"""The README's instruction counts, taken again. If one changes, so must the reference run."""

from itertools import groupby

import pytest

from adelie.bench.boots import boot_for
from adelie.bench.schedule import Session
from adelie.core.paths import data_dir
from adelie.experiments import create_experiment
from adelie.experiments.definition import load_plan
from adelie.figures.summary import summarize
from adelie.results import store
from adelie.testbed.moving import moving

pytestmark = pytest.mark.vm


@pytest.fixture
def counting(settings, testbed, tmp_path):
    """An experiment, ready for a boot that counts, and its cells in the reference run."""

    def prepare(name):
        plan = load_plan(name, settings, "quick")
        experiment = create_experiment(plan, testbed, tmp_path)
        experiment.build(["vanilla", "kaslr"])
        summaries = summarize(store.load(data_dir("artifact") / "reference"))
        (stored,) = (s for s in summaries if (s.plan.name, s.series.clock) == (name, "icount"))
        return experiment, stored.cells

    return prepare


def test_each_part_adds_exactly_what_is_published_to_a_call(testbed, counting):
    ioctl, published = counting("IOCTL")
    (series,) = (series for series in ioctl.plan.series if series.clock == "icount")
    cost, boots = {}, []
    for kernel, variants in groupby(series.variants, lambda variant: variant.kernel):
        boots.append(boot_for(testbed, Session("icount", kernel, ""), boots))
        ioctl.set_up(kernel, "icount")
        for variant in variants:
            ioctl.select(variant)
            with moving(testbed.server, ioctl.plan.modules, variant.period_ms):
                cost[variant.name] = ioctl.measure("icount", {}, lambda: None)["instructions"]
    vanilla = cost.pop("vanilla")
    assert {name: count - vanilla for name, count in cost.items()} == {
        cell.variant.name: cell.comparisons["instructions"].value for cell in published[1:]
    }


def test_a_move_takes_one_flush_and_not_twice_what_is_published(testbed, counting):
    """This count is not exact: it depends on how many page tables the random addresses need."""
    move, (published, *_) = counting("MOVE")
    boot_for(testbed, Session("icount", "kaslr", ""), [])
    move.set_up("kaslr", "icount")
    found = move.measure("icount", published.point, lambda: None)
    assert 0.5 < found["instructions"] / published.means["instructions"].value < 2
    assert found["flushes"] == pytest.approx(1, abs=0.1)
