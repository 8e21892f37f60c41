# SPDX-License-Identifier: GPL-2.0-only
"""The plugin that counts, in a real guest, against what is known by other means."""

import pytest

from adelie.experiments import create_experiment
from adelie.experiments.counting import Tally
from adelie.experiments.definition import load_plan
from adelie.testbed.counter import CLIENT_CPU, MOVER_CPU, SERVING_CPU, Mode
from adelie.testbed.moving import moving, read_stats

pytestmark = pytest.mark.vm

CALLS = 100  # The loop makes 150 times as many.


@pytest.fixture(scope="module")
def counting(testbed):
    testbed.boot_counting("kaslr", append="lpj=40000", client=True)
    testbed.counter().set_mode(Mode.COUNT)
    yield testbed
    testbed.check_kernel_log()


@pytest.fixture
def ready(settings, counting, tmp_path):
    def start(name, variant, **options):
        plan = load_plan(name, settings, "quick")
        plan.options |= options
        variants = {each.name: each for series in plan.series for each in series.variants}
        plan.series[-1].variants = [variants[variant]]
        experiment = create_experiment(plan, counting, tmp_path)
        experiment.build(["kaslr"])
        experiment.set_up("kaslr", "events")
        experiment.select(variants[variant])
        return experiment, variants[variant]

    return start


def during(testbed, work):
    before = testbed.counter().read()
    work()
    return [now.since(then) for now, then in zip(testbed.counter().read(), before, strict=True)]


def test_calls_are_charged_to_the_cpu_that_makes_them(counting, ready):
    ready("IOCTL", "rest")
    loop = ["./loop", "count", str(CALLS)]
    for guest, cpu in ((counting.server, SERVING_CPU), (counting.client, CLIENT_CPU)):
        counts = during(counting, lambda guest=guest: guest.run(loop, check=True))
        # The others are ext4's, as the program starts.
        assert 150 * CALLS <= counts[cpu].wrapped < 160 * CALLS
        assert sum(each.wrapped for each in counts) - counts[cpu].wrapped < 10 * CALLS
        assert counts[cpu].switches == 0
        assert counts[cpu].user > 50 * 3 * 100_000  # The loop checks its clock by that many.


def test_rounds_and_flushes_are_those_that_the_kernel_reports(counting):
    server = counting.server
    before = read_stats(server)

    def move():
        with moving(server, ["e1000e"], 1, dormancy=False):
            server.run(f"taskset -pc {MOVER_CPU} $(pgrep -x randmod); sleep 0.2", check=True)

    counts = during(counting, move)
    after = read_stats(server)
    assert sum(cpu.rounds for cpu in counts) == after["retired"] - before["retired"] > 50
    assert counts[MOVER_CPU].rounds > 50
    assert sum(cpu.barriers for cpu in counts) == after["barriers"] - before["barriers"]
    # Loading and unloading randmod also flush idle CPUs, which is not counted.
    assert sum(cpu.flushes for cpu in counts) == after["flushes"] - before["flushes"] - 3


def test_a_request_goes_over_the_wire_and_its_events_are_apart_from_the_rounds(counting, ready):
    experiment, variant = ready("APACHE", "1ms", counted_requests=60)
    tally = Tally(counting, experiment)
    with moving(counting.server, experiment.plan.modules, variant.period_ms):
        values = tally.measure(variant, {"file_size": 512}, lambda: None)
    assert 512 < values["sent"] < 1500
    assert values["wrapped"] > values["switches"] >= values["interrupts"] > 2
    assert values["stubs"] > 0
    assert values["instructions"] > values["kernel"] > values["round"] > values["tick"] > 0
    assert values["barriers"] == pytest.approx(1, abs=0.1)
    assert 0.9 <= values["flushes"] <= 2
    assert 50 < values["pages"] < 2000
    assert values["blocks"] > 50
