# SPDX-License-Identifier: GPL-2.0-only
"""SHUFFLER gives a number only for a run that was right, and that kept moving."""

import itertools
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.bench import new_run
from adelie.bench.runner import Runner
from adelie.defences.shuffler.experiments.shuffler import Shuffler, Work
from adelie.defences.shuffler.launch import Shuffling
from adelie.defences.shuffler.native import TURN_SECONDS, parse_stats, run_in_turns
from adelie.defences.shuffler.nginx import parse_load
from adelie.experiments import create_experiment
from adelie.experiments.base import SampleError
from adelie.experiments.definition import load_plan
from adelie.report.plot import run_plot

DATA = Path(__file__).parents[1] / "bench/data"
STATS, LOAD = ((DATA / name).read_text() for name in ("shuffle-stats.txt", "wrk.txt"))


def test_each_process_has_its_statistics():
    first, *others = parse_stats(STATS, Shuffling(5), "nginx")
    assert (first["shuffles"], first["code_us"], first["erase_us"]) == (392, 166978, 8985)
    assert [stats["pid"] for stats in others] == [21771, 21768]


def test_statistics_that_are_cut_give_only_whole_lines():
    whole = parse_stats(STATS, Shuffling(5), "nginx")
    first_end = STATS.index("\n", STATS.index("pid=")) + 1
    for length in range(first_end):
        with pytest.raises(SampleError, match="missing or cut"):
            parse_stats(STATS[:length], Shuffling(5), "nginx")
    for length in range(first_end, len(STATS)):
        assert parse_stats(STATS[:length], Shuffling(5), "nginx") in (whole[:1], whole[:2])


@pytest.mark.parametrize(
    "errors",
    [STATS.replace("shuffles=392", "shuffles=0"), f"adelie: shuffling is held up\n{STATS}"],
)
def test_a_process_that_stood_still_fails_the_sample(errors):
    with pytest.raises(SampleError, match="did not keep moving"):
        parse_stats(errors, Shuffling(5), "nginx")


def test_one_failed_request_fails_the_sample():
    assert parse_load(LOAD) == (46054, pytest.approx(22935.81, abs=0.01))
    with pytest.raises(SampleError, match="1 requests to nginx failed"):
        parse_load(LOAD.replace("failed 0", "failed 1"))


@given(st.text())
def test_noise_has_no_statistics(noise):
    with pytest.raises(SampleError):
        parse_stats(noise, Shuffling(5), "nginx")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo 1; echo 2", "did not give its native output"),
        ("echo 1; echo 1; echo why >&2; exit 3", "ended with 3 .*: why"),
        ("exec sleep 60", "ended with -9"),
    ],
)
def test_a_program_that_goes_wrong_fails_the_sample(script, reason):
    with pytest.raises(SampleError, match=reason):
        Work(["sh", "-c", script], count=2, output=b"1\n", timeout=2).run([None])


def test_runs_take_turns_and_are_timed_only_in_their_own():
    # It prints the times at which it ran, until it has had half a second of CPU.
    script = "import time\nwhile time.process_time() < 0.5: sum(range(9999)); print(time.time())"
    start = time.perf_counter()
    outcomes = run_in_turns([sys.executable, "-c", script], [None] * 3, timeout=60)
    assert 1.5 <= sum(outcome.seconds for outcome in outcomes) <= time.perf_counter() - start

    seen = sorted((float(at), n) for n, each in enumerate(outcomes) for at in each.output.split())
    turns = [n for n, _ in itertools.groupby(n for _, n in seen)]
    most = sum(outcome.seconds / TURN_SECONDS + 1 for outcome in outcomes)
    assert 6 <= len(turns) <= 2 * most


def test_what_is_measured_together_fails_together(settings, tmp_path, monkeypatch):
    run = new_run(settings, ["SHUFFLER"], None)
    (series,) = run.plans[0].series
    series.repeats, rounds = 2, []

    def fail(_, variants):
        rounds.append(sorted(variant.name for variant in variants))
        raise SampleError("no luck")

    monkeypatch.setattr(Shuffler, "set_up", lambda *_: None)
    monkeypatch.setattr(Shuffler, "measure_together", fail)
    Runner(run, None, tmp_path).measure(tmp_path)
    assert rounds == [sorted(variant.name for variant in series.variants)] * 2
    assert [sample.error for sample in run.samples] == ["no luck"] * 2 * len(series.variants)


@pytest.mark.shuffled
@pytest.mark.slow
def test_it_runs_with_no_guest(settings, tmp_path):
    run = new_run(settings, ["SHUFFLER"], None)
    (plan,) = run.plans
    (series,) = plan.series
    plan.options |= {"seconds": 1, "server_seconds": 1}
    series.repeats = 1
    series.variants = [v for v in series.variants if v.name in ("native", "50ms", "5ms")]
    runner = Runner(run, None, tmp_path)
    runner.build()
    runner.measure(tmp_path)
    native, _, shuffled = (sample.values for sample in run.samples)
    assert min(shuffled.values()) > 0
    assert native["cpu"] == native["shuffle"] == 0
    assert shuffled["memory"] > native["memory"]

    run_plot(tmp_path, tmp_path / "plots")
    drawn = {path.stem for path in tmp_path.glob("plots/*.pdf")}
    assert drawn == {f"shuffler-fig{number}" for number in range(5, 12)}


@pytest.mark.shuffled
def test_an_instructions_address_varies_only_when_it_is_shuffled(settings, tmp_path):
    plan = load_plan("ENTROPY", settings, "quick")
    plan.options["addresses"] = 60
    experiment, bits = create_experiment(plan, None, tmp_path), []
    experiment.build([])
    for variant in plan.series[0].variants:
        experiment.select(variant)
        bits.append(experiment.measure("host", {}, lambda: None)["bits"])
    # A window of 1 GiB, in steps of 16 bytes
    assert bits[0] == 0
    assert 24 < bits[1] <= 26


@pytest.mark.shuffled
@pytest.mark.slow
def test_upkeep_sees_what_a_start_costs(settings, tmp_path):
    run = new_run(settings, ["UPKEEP"], None)
    (plan,) = run.plans
    plan.options |= {"starts": 5, "idle_seconds": 1}
    plan.series[0].repeats = 1
    runner = Runner(run, None, tmp_path)
    runner.build()
    runner.measure(tmp_path)
    values = {sample.variant: sample.values for sample in run.samples}
    assert values["50ms"]["start"] > values["native"]["start"] > 0
    assert min(each["dispatch"] for each in values.values()) > 0
    assert 0 <= values["50ms"]["idle"] < 100
