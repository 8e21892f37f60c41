# SPDX-License-Identifier: GPL-2.0-only
"""From simulated counts and prices to verdicts. Each expected value is worked out by hand."""

import math
from pathlib import Path

import pytest

from adelie.figures.projection import summarize_with_model
from adelie.model.prices import Prices
from adelie.model.server import Server, period_for
from adelie.report.claims import read_claims
from adelie.report.controls import controls
from adelie.report.plot import run_plot
from adelie.report.verdicts import Verdict, find
from adelie.results.schema import Model

from ..simulated import PRICES

CLAIMS = {claim.id: claim for claim in read_claims()}
PERIODS = {"periods_ms": [20, 5, 1]}


@pytest.fixture
def count(run_bench):
    return lambda *more, counted=True: run_bench(
        "APACHE", *more, model=True, counted=counted, **PERIODS
    )


def cell(run, clock, variant, **point):
    (summary,) = (
        s for s in summarize_with_model(run) if (s.plan.name, s.series.clock) == ("APACHE", clock)
    )
    return next(
        c for c in summary.cells if c.variant.name == variant and point.items() <= c.point.items()
    )


def outcomes(run, prefix):
    found = controls(run, summarize_with_model(run))
    return [(each.outcome, each.passed) for each in found if each.label.startswith(prefix)]


def test_a_request_a_round_and_a_tick_are_told_apart(count):
    means = {name: mean.value for name, mean in cell(count(), "events", "1ms").means.items()}
    expected = {"instructions": 200_300, "wrapped": 10, "round": 40_000, "tick": 3000, "flushes": 1}
    assert means.items() >= expected.items()


def test_the_parts_are_counts_times_prices(count):
    parts = cell(count(), "model", "1ms").breakdown
    # A request takes 40 µs at the fastest, and 100 at the slowest.
    assert parts["high"] == pytest.approx(
        {
            "Wrapped calls": 100 * 10 * 20 / 40_000,
            "PLT calls": 0,
            "Other instructions": 0,
            "The mover": 100 * (40_000 * 0.5 + 19 * 2000) / 1e6 / 20,
            "Shootdowns": 100 * 1000 / 1e6,
            "TLB refills": 100 * 200 * 10 / 1e6,
            "Cold branches": 0,
        }
    )
    assert parts["low"]["Wrapped calls"] == pytest.approx(100 * 10 * 10 / 100_000)
    assert parts["low"]["The mover"] == pytest.approx(100 * (40_000 * 0.2 + 1000) / 1e6 / 20)
    assert period_for(parts["high"], 1, 2) == pytest.approx((0.29 + 0.1 + 0.2) / (2 - 0.5))
    assert period_for(parts["high"], 1, 0.4) == math.inf


def test_an_interrupt_is_part_of_a_plain_request(count):
    run = count()
    for sample in (sample for sample in run.samples if sample.clock == "events"):
        sample.values["interrupts"] = 4
    assert cell(run, "model", "vanilla").means["cost"].bounds == pytest.approx((40 + 2, 100 + 2))


@pytest.mark.parametrize(("retpolines", "percent"), [(True, 100 * 40 * 10 / 40_000), (False, 0)])
def test_only_a_retpolined_stub_has_a_price(count, retpolines, percent):
    run = count()
    for sample in (sample for sample in run.samples if sample.variant == "rest"):
        sample.values["stubs"] = 40
    for variant in run.plans[0].series[0].variants:
        variant.retpolines = retpolines
    assert cell(run, "model", "rest").breakdown["high"]["PLT calls"] == pytest.approx(percent)


def test_a_full_link_hides_the_cost_from_throughput_but_not_from_the_cpus(count):
    run = count()
    many, one = (cell(run, "model", "1ms", clients=clients) for clients in (100, 1))
    assert many.means["throughput"].bounds == pytest.approx((110e6 / 1100,) * 2)
    assert many.comparisons["throughput"].bounds == pytest.approx((1, 1))
    assert many.comparisons["cpu"].bounds[1] == pytest.approx(0.1 + 0.29 + 0.1 + 0.2)
    # 10 µs on the wire, two round trips of 20, and 40 of work, of which a flush takes 0.3%
    assert one.comparisons["throughput"].bounds[0] == pytest.approx(90 / 90.2 * 0.997)


@pytest.mark.parametrize(
    ("calls", "verdict"), [(10, Verdict.HOLDS), (200, Verdict.INCONCLUSIVE), (2000, Verdict.FAILS)]
)
def test_the_range_decides_and_a_miss_says_where_the_cost_is(count, bed, calls, verdict):
    bed.wrapped_calls = calls
    found = find(CLAIMS["apache-throughput"], summarize_with_model(count()))
    assert (found.verdict, found.decisive.basis) == (verdict, "modelled")
    assert ("CPU time by: Wrapped calls" in found.reason) == (verdict is not Verdict.HOLDS)
    assert ("KVM" in found.reason) == (verdict is Verdict.INCONCLUSIVE)


def test_the_controls_fail_on_counts_that_drift_or_miss_a_slowdown(count):
    run = count()
    assert outcomes(run, "APACHE") == [("within 0.5%", True), ("detected", True)]
    for sample in run.samples:
        if sample.variant in ("again", "slowed"):
            sample.values["instructions"] = 200_000 * 1.006
    assert outcomes(run, "APACHE") == [("not within 0.5%", False), ("not detected", False)]


@pytest.mark.parametrize(("cost", "passed"), [(1, True), (0.6, False), (1.4, False)])
def test_a_native_workload_outside_the_range_fails_its_control(run_bench, bed, cost, passed):
    bed.native_cost = cost
    run = run_bench("VALIDATE", model=True)
    assert [sample.experiment for sample in run.samples[4:6]] == ["PRICES", "VALIDATE"]
    assert {each for _, each in outcomes(run, "VALIDATE")} == {passed}


@pytest.mark.parametrize(("speed", "passed"), [(0.998, True), (0.8, False)])
def test_real_timings_are_set_against_the_model(run_bench, bed, speed, passed):
    bed.accelerator_name, bed.kaslr_speed = "kvm", speed
    found = outcomes(run_bench("APACHE", model=True, repeats=5), "APACHE; File size 512 B; Conc")
    assert [each for _, each in found] == [passed] * 2


@pytest.mark.drawn
@pytest.mark.parametrize(
    ("accelerator", "names"),
    [("tcg", {"fig8", "fig8-emulated"}), ("kvm", {"fig8", "fig8-model"})],
)
def test_the_papers_figure_is_the_models_where_there_is_no_hardware(count, bed, accelerator, names):
    bed.accelerator_name = accelerator
    count(counted=False)
    run_plot(None, None)
    assert {path.stem for path in Path("plots").glob("*.png")} == {*names, "fig8-cost", "prices"}


@pytest.mark.parametrize(
    ("level", "added"), [("low", 1000 * 0.2 + 5 * 10), ("high", 1000 * 0.5 + 5 * 30)]
)
def test_hardening_has_the_events_prices_whatever_the_baselines_pace(level, added):
    prices = Prices({name: value / 1000 for name, value in PRICES.items()}, level, "low")
    plain = {"instructions": 100_000, "clearings": 0}
    hardened = {"instructions": 101_000, "clearings": 5}
    parts = Server(Model(hardening=True), prices, hardened, plain, None).parts()
    assert sum(parts.values()) == pytest.approx(100 * added / 20_000)
