# SPDX-License-Identifier: GPL-2.0-only
"""Verdicts, the page and `adelie compare`, on simulated runs."""

import csv
import re
import shutil
from pathlib import Path

import pytest

from adelie.bench import new_run
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.figures import projection
from adelie.figures.projection import summarize_with_model
from adelie.report.claims import Margin, read_claims, read_papers
from adelie.report.compare import run_compare
from adelie.report.controls import controls
from adelie.report.plot import run_plot
from adelie.report.verdicts import Verdict, find
from adelie.results import store
from adelie.settings import Settings, known_tests

CLAIMS = {claim.id: claim for claim in read_claims()}
ENOUGH = {"repeats": 10, "periods_ms": [20, 5, 1]}


@pytest.fixture(autouse=True)
def _under_kvm(bed):
    bed.accelerator_name = "kvm"


def finding(run, name):
    return find(CLAIMS[name], summarize_with_model(run))


@pytest.mark.parametrize("full", [False, True])
def test_every_claim_names_what_its_experiment_measures(full):
    plans = {plan.name: plan for plan in new_run(Settings(), known_tests(), full).plans}
    assert len(CLAIMS) == len(read_claims())
    for claim in CLAIMS.values():
        for margin in claim.margins:
            plan = plans[claim.experiment]
            modelled = margin.clock == "model"
            (series,) = (
                s
                for s in plan.series
                if (plan.model_of(s) if modelled else s.clock == margin.clock)
            )
            metrics = series.metrics
            if margin.clock == "model" and plan.model.counts != "randomizer":
                metrics = projection.METRICS
            assert margin.metric in [metric.name for metric in metrics]
            assert set(claim.variants) <= {variant.name for variant in series.variants}
            assert any(claim.point.items() <= point.items() for point in plan.points())
            assert claim.needs_option in [None, *plan.options]
    unclaimed = plans.keys() - {claim.experiment for claim in CLAIMS.values()}
    costs = {"IDLE", "LOADING", "MOVE", "NEARCALL", "NEARMOVE", "UPKEEP"}
    assert unclaimed == costs | {"CONTROL", "LEAKS", "PRICES", "VALIDATE"}
    assert {claim.defence for claim in CLAIMS.values() if claim.main} == read_papers().keys()
    assert {claim.defence for claim in CLAIMS.values()} == read_papers().keys()


@pytest.mark.parametrize(
    ("speed", "verdict"),
    [(1.0, Verdict.HOLDS), (0.98, Verdict.INCONCLUSIVE), (0.9, Verdict.FAILS)],
)
def test_the_interval_decides_against_the_margin(run_bench, bed, speed, verdict):
    bed.kaslr_speed = speed
    found = finding(run_bench("APACHE", **ENOUGH), "apache-throughput")
    assert found.verdict is verdict
    assert found.evidence[0].estimate.value == pytest.approx(speed, abs=0.01)
    assert ("would decide it" in found.reason) == (verdict is Verdict.INCONCLUSIVE)


def test_one_bad_case_is_enough_and_is_the_one_shown(run_bench):
    run = run_bench("APACHE", **ENOUGH, file_sizes=[512, 8192])
    for sample in run.samples:
        if (sample.variant, sample.point["file_size"]) == ("5ms", 8192):
            sample.values["throughput"] /= 2
    found = finding(run, "apache-throughput")
    assert found.verdict is Verdict.FAILS
    assert (found.evidence[0].cases, found.evidence[0].cell.point["file_size"]) == (6, 8192)


def test_nothing_holds_on_too_little(run_bench, bed):
    assert "One repeat" in finding(run_bench("APACHE", repeats=1), "apache-throughput").reason

    run = run_bench("APACHE", **ENOUGH, file_sizes=[512, 8192])
    run.samples = [sample for sample in run.samples if sample.point["file_size"] == 512]
    found = finding(run, "apache-throughput")
    assert found.verdict is Verdict.INCONCLUSIVE
    assert "3 of its 6 cases" in found.reason

    found = finding(run_bench("APACHE", repeats=10, periods_ms=[20]), "apache-throughput")
    assert (found.verdict, found.reason[:15]) == (Verdict.INCONCLUSIVE, "Only 1 of its 3")

    bed.move_share = 0.5
    found = finding(run_bench("APACHE", **ENOUGH), "apache-throughput")
    assert found.verdict is Verdict.INCONCLUSIVE
    assert "did not move as often" in found.reason


def test_what_was_not_measured_is_not_tested(run_bench):
    run = run_bench("APACHE", periods_ms=[50])
    for name in ("apache-throughput", "mysql-cpu", "xen"):
        assert finding(run, name).verdict is Verdict.NOT_TESTED
    assert finding(run, "static-data").verdict is Verdict.DIFFERS


@pytest.mark.parametrize(
    ("accelerator", "model", "basis", "verdict"),
    [
        ("kvm", True, "measured", Verdict.FAILS),
        ("tcg", True, "modelled", Verdict.HOLDS),
        ("tcg", False, None, Verdict.INCONCLUSIVE),
    ],
)
def test_real_timings_outrank_the_model_and_emulated_ones_decide_nothing(
    run_bench, bed, accelerator, model, basis, verdict
):
    bed.accelerator_name, bed.kaslr_speed = accelerator, 0.5
    found = finding(run_bench("IOCTL", repeats=5, model=model), "ioctl-wrappers")
    assert (found.decisive and found.decisive.basis, found.verdict) == (basis, verdict)
    assert basis or "--counted IOCTL` would give" in found.reason


def test_a_count_decides_only_what_is_not_about_time(run_bench):
    summaries = summarize_with_model(run_bench("IOCTL", counted=True))
    margins = [Margin(clock="icount", metric="instructions", at_most=1.064)]
    claim = CLAIMS["ioctl-wrappers"].model_copy(update={"margins": margins})
    found = find(claim, summaries)
    assert (found.verdict, found.decisive) == (Verdict.INCONCLUSIVE, None)
    assert found.evidence[0].estimate.value == pytest.approx(1.05)
    assert find(claim.model_copy(update={"timeless": True}), summaries).verdict is Verdict.HOLDS


@pytest.mark.parametrize(("speed", "word"), [(0.96, "matches"), (0.995, "better"), (0.9, "")])
def test_a_smaller_cost_than_the_papers_is_told_from_the_same(run_bench, bed, speed, word):
    bed.kaslr_speed = speed
    assert finding(run_bench("IOCTL", repeats=10), "ioctl-wrappers").decisive.against_paper == word


def test_controls_pass_on_sound_timings_and_fail_on_others(run_bench):
    run = run_bench("CONTROL", repeats=5)
    outcomes = [control.outcome for control in controls(run, summarize_with_model(run))]
    assert outcomes == ["no significant difference", "detected"] * 2

    for sample in run.samples:
        if sample.clock == "wall" and sample.variant != "vanilla":
            sample.values["throughput"] *= 1.5
    assert [control.passed for control in controls(run, summarize_with_model(run))] == [0, 0, 1, 1]


@pytest.mark.usefixtures("no_drawing")
def test_the_csv_has_every_claim_and_keeps_a_note_as_text(run_bench, bed):
    bed.accelerator_name = "tcg"
    run_bench("IOCTL", note='=cmd|"x"\n<b>\udcff', model=True)
    run_plot(None, None)
    with Path("plots/claims.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["claim"] for row in rows} == CLAIMS.keys()
    (row,) = (r for r in rows if (r["claim"], r["decides"]) == ("ioctl-wrappers", "True"))
    assert (row["basis"], row["at_least"], row["verdict"]) == ("modelled", "0.94", "holds")
    assert float(row["low"]) == pytest.approx(200 / (200 + 10 + (15 - 20) * 0.2))
    with Path("plots/samples.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["note"] == '\'=cmd|"x"\n<b>?'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("at_most = 1.02 }]", "at_mots = 1.02 }]", "at_mots"),
        (", at_most = 1.02 }]", " }]", "needs at_least"),
        ('experiment = "MODSIZE"\n', "", "an experiment and margins"),
    ],
)
def test_a_mistake_in_the_claims_is_named(tmp_path, monkeypatch, old, new, message):
    text = (data_dir("artifact") / "claims.toml").read_text()
    (tmp_path / "claims.toml").write_text(text.replace(old, new, 1))
    monkeypatch.setattr("adelie.report.claims.data_dir", lambda name: tmp_path)
    with pytest.raises(AdelieError, match=message):
        read_claims()


def test_compare_finds_what_changed_and_nothing_else(run_bench, bed, capsys):
    run_bench("APACHE", **ENOUGH)
    shutil.move("results", "before")
    bed.kaslr_speed = 0.9
    run_bench("APACHE", "IOCTL", **ENOUGH, note="slower\x1b[2J")
    run_compare(Path("before"), Path("results"))
    output = capsys.readouterr().out
    vanilla, *_, moving = re.findall(r"^  .*Concurrency 4 .* (\d\.\d+) \[.*\](\*?)$", output, re.M)
    assert (float(vanilla[0]), vanilla[1]) == (pytest.approx(1, abs=0.01), "")
    assert (float(moving[0]), moving[1]) == (pytest.approx(0.9, abs=0.01), "*")
    assert re.search(r"apache-throughput +holds +does not hold\n", output)
    assert "Note: slower\\x1b[2J" in output


def test_compare_needs_two_runs_with_something_in_common(run_bench):
    run_bench("APACHE")
    run_bench("IOCTL")
    with pytest.raises(AdelieError, match="no measured case in common"):
        run_compare(*store.newest_first(store.RESULTS_DIR))
    with pytest.raises(AdelieError, match=r"no results in .*nowhere"):
        run_compare(Path("results"), Path("nowhere"))
