# SPDX-License-Identifier: GPL-2.0-only
"""Whole runs on the simulated testbed."""

import itertools
import re
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from adelie.bench import new_run
from adelie.bench.boots import boot_for
from adelie.bench.schedule import schedule
from adelie.core.errors import AdelieError, GuestError
from adelie.experiments import create_experiment
from adelie.experiments.definition import load_plan
from adelie.report.claims import read_claims
from adelie.results import store
from adelie.settings import Settings

DATA = Path(__file__).parent / "data"


def on_call(program, number, action):
    """An interceptor that replaces the result of a program's nth call."""
    calls = itertools.count(1)
    return lambda words: action() if words[0] == program and next(calls) == number else None


def press_ctrl_c():
    raise KeyboardInterrupt


def test_a_run_stores_every_sample_with_its_moves_and_boot(run_bench, capsys):
    run = run_bench()
    assert not run.missing()
    assert len(run.samples) == len(run.planned())
    for sample in run.samples:
        modules = next(plan.modules for plan in run.plans if plan.name == sample.experiment)
        expected = {"vanilla": None, "5ms": 200, "stacks": 1000, "wrappers-stacks": 50}
        moves = expected.get(sample.variant, 0)
        assert sample.moves == ({} if moves is None else dict.fromkeys(modules, moves))
        assert run.boots[sample.boot].kernel == ("vanilla" if moves is None else "kaslr")
        assert sample.values.get("cpu") == (50 if sample.clock == "wall" else None)
    assert re.search(
        r"in 10 boots, about \d.* GiB more disk", capsys.readouterr().err.split("\n")[0]
    )


def test_kernels_take_turns_and_variants_rotate():
    sessions = schedule(new_run(Settings(repeats=4), ["apache"], full=True))
    timed = [session for session in sessions if session.clock == "wall"]
    assert [session.kernel for session in timed] == ["vanilla", "kaslr", "kaslr", "vanilla"] * 2
    first = [session.batches[0].variant.name for session in timed if session.kernel == "kaslr"]
    assert first == ["rest", "20ms", "5ms", "1ms"]


def test_each_experiment_has_its_own_boots():
    sessions = schedule(new_run(Settings(), ["apache", "ioctl", "nvme"], full=False))
    for session in sessions:
        assert {batch.plan.name for batch in session.batches} == {session.experiment}
        assert session.client == (session.experiment == "APACHE")


def test_no_two_repeats_share_a_boot_unless_they_are_exact():
    for session in schedule(new_run(Settings(), [], full=False)):
        if session.clock != "host" and not session.batches[0].series.exact:
            assert len({batch.repeat for batch in session.batches}) == 1


@pytest.mark.parametrize("full", [False, True])
def test_the_schedule_has_each_sample_once_and_five_repeats(full):
    run = new_run(Settings(), [], full)
    keys = [b.key(point) for s in schedule(run) for b in s.batches for point in b.points]
    assert Counter(keys) == Counter(run.planned())
    timed = [series for plan in run.plans for series in plan.series if series.clock == "wall"]
    assert min(series.repeats for series in timed if not series.exact) >= 5


def test_settings_override_sizes_and_the_command_line_overrides_settings():
    assert new_run(Settings(full=True), [], None).size == "full"
    assert new_run(Settings(full=True), [], False).size == "quick"
    plan = load_plan("APACHE", Settings(concurrency=[3], num_req=77), "full")
    assert [axis.values for axis in plan.axes] == [[512, 1024, 2048, 4096, 8192], [3]]
    assert plan.options["requests"] == 77


@pytest.mark.parametrize(
    ("tests", "settings", "message"),
    [
        (["apachee"], {}, "Did you mean APACHE"),
        ([], {"num_req": 3}, "NUM_REQ is 3"),
        ([], {"concurrency": [50_000]}, "CONCURRENCY"),
        (["mysql"], {"concurrency": [257]}, "MYSQL cannot make 257"),
        ([], {"periods_ms": [60_001]}, "PERIODS_MS has 60001"),
    ],
)
def test_bad_input_is_refused_before_any_work(run_bench, bed, tests, settings, message):
    with pytest.raises(AdelieError, match=message):
        run_bench(*tests, **settings)
    assert not hasattr(bed, "prepared")
    assert not Path("results").exists()


def test_ctrl_c_keeps_samples_and_resume_takes_only_the_rest(run_bench, bed, latest):
    bed.intercept = on_call("ab", 5, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        run_bench("APACHE", full=True)
    kept = latest().samples
    assert [sample.variant for sample in kept] == ["vanilla", "rest"]

    run = run_bench(resume=True)
    assert run.samples[:2] == kept
    assert len(run.samples) == len(run.planned())
    assert not run.missing()
    with pytest.raises(AdelieError, match="no unfinished run"):
        run_bench(resume=True)


@pytest.fixture
def interrupted(run_bench, bed):
    bed.intercept = on_call("ab", 5, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        run_bench("APACHE")


@pytest.mark.usefixtures("interrupted")
def test_resume_names_the_setting_that_changed(run_bench):
    with pytest.raises(AdelieError, match=r"(?s)was APACHE concurrency: \[4\].*now .*\[8\]"):
        run_bench(resume=True, concurrency=[8])
    with pytest.raises(AdelieError, match="now size: full"):
        run_bench(resume=True, full=True)


@pytest.mark.usefixtures("interrupted")
def test_resume_refuses_a_rebuilt_kernel(run_bench, bed, latest):
    before = latest()
    bed.build_id["kaslr"] = "c" * 64
    with pytest.raises(AdelieError, match="kaslr kernel is not the one"):
        run_bench(resume=True)
    assert latest() == before


@pytest.mark.usefixtures("interrupted")
def test_resume_refuses_another_accelerator(run_bench, bed):
    bed.accelerator_name = "kvm"
    with pytest.raises(AdelieError, match="accelerator: tcg -> kvm"):
        run_bench(resume=True)


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ((0, (DATA / "ab-not-found.txt").read_text()), "status other than 2xx"),
        ((0, ""), "empty or cut"),
        ((111, "apr_socket_recv: Connection refused (111)\n"), "Connection refused"),
    ],
    ids=["404", "empty", "refused"],
)
def test_a_bad_sample_fails_by_name_and_is_retried(run_bench, bed, latest, result, reason):
    bed.intercept = on_call("ab", 2, lambda: result)
    name = "APACHE vanilla concurrency=4 file_size=512 repeat 1"
    with pytest.raises(AdelieError, match=f"{name}: .*{reason}"):
        run_bench("APACHE")
    (failed,) = latest().failures()
    assert failed.values == {}
    assert latest().missing() == {failed.key}
    assert not run_bench(resume=True).failures()


def test_a_moving_sample_without_moves_fails(run_bench, bed, latest):
    bed.move_share = 0
    with pytest.raises(AdelieError, match="null_ioctl made no moves"):
        run_bench("IOCTL")
    assert {sample.variant for sample in latest().failures()} == {
        "5ms",
        "stacks",
        "wrappers-stacks",
    }


def test_a_refusal_to_move_shows_the_kernels_reason(run_bench, bed):
    replies = {"randmod": (1, "could not insert\n"), "|": (0, "randmod: e1000 is not movable\n")}
    bed.intercept = lambda words: replies.get(words[1]) if len(words) > 1 else None
    with pytest.raises(AdelieError, match="e1000 is not movable"):
        run_bench("APACHE")


def test_a_kernel_warning_voids_the_sample_and_stops_the_run(run_bench, bed, latest):
    warning = GuestError("The server's kernel warned.", "Read the console.")
    bed.intercept = on_call("ab", 4, lambda: setattr(bed, "trouble", warning))
    with pytest.raises(GuestError):
        run_bench("APACHE")
    assert [sample.error for sample in latest().samples] == [None, warning.cause]


def test_kernels_with_different_mitigations_are_not_compared(run_bench, bed, latest):
    bed.mitigations = lambda kernel, append: {"spectre_v2": f"as in {kernel}"}
    with pytest.raises(AdelieError, match="spectre_v2: as in vanilla -> as in kaslr"):
        run_bench("APACHE")
    assert {sample.variant for sample in latest().samples} == {"vanilla"}


@pytest.mark.parametrize("reported", ["Mitigation: Retpolines; STIBP: disabled", "Vulnerable"])
def test_a_set_up_that_ignores_its_spectre_option_is_refused(run_bench, bed, reported):
    bed.mitigations = lambda kernel, append: {"spectre_v2": reported}
    pattern = "'Vanilla, retpolines'" if reported == "Vulnerable" else "'Vanilla, no retpolines'"
    sessions = schedule(new_run(Settings(), ["dd"], False))
    with pytest.raises(AdelieError, match=f"{pattern}.*{reported}"):
        [boot_for(bed, session, []) for session in sessions if session.clock != "host"]


def test_a_run_that_would_fill_the_disk_is_refused(run_bench, bed, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1 << 30))
    with pytest.raises(AdelieError, match=r"it needs 2\.6 GiB"):
        run_bench("MYSQL", full=True)
    assert not hasattr(bed, "prepared")


def test_the_driver_that_serves_the_client_is_the_one_that_moves(bed, run_bench):
    bed.nic_driver = lambda: "igb"
    moved = {name for sample in run_bench("APACHE").samples for name in sample.moves}
    assert ("igb" in moved, "e1000e" in moved) == (True, False)


def test_a_counted_run_times_nothing_and_resumes_as_it_began(run_bench):
    run = run_bench(counted=True, tests_to_run=["IOCTL", "NVME"])
    assert {(sample.experiment, sample.clock) for sample in run.samples} == {("IOCTL", "icount")}
    (folder,) = store.RESULTS_DIR.iterdir()
    store.save(folder, run.model_copy(update={"samples": run.samples[:-1]}))
    assert run_bench(resume=True).measured().keys() == run.measured().keys()
    with pytest.raises(AdelieError, match="NVME counts no instructions"):
        run_bench("IOCTL", "NVME", counted=True)


def test_a_counted_run_keeps_all_that_can_decide_a_claim_under_emulation():
    plans = {plan.name: plan for plan in new_run(Settings(), [], True, counted=True).plans}
    for claim in (claim for claim in read_claims() if claim.experiment):
        clocks = {margin.clock for margin in claim.margins} - {"model"}
        deciding = clocks if claim.timeless else clocks - {"wall", "local"}
        assert deciding <= {series.clock for series in plans[claim.experiment].series}, claim.id
    assert [series.clock for series in plans["BOOT"].series] == ["icount", "native"]
    assert [series.clock for series in plans["APACHE"].series] == ["events"]
    assert {"LEAKS", "MODSIZE", "SHUFFLER"} < plans.keys()


def test_each_boot_records_the_commit(run_bench, monkeypatch):
    monkeypatch.setattr("adelie.bench.boots.commit", lambda: "0123456789ab")
    assert {boot.commit for boot in run_bench("IOCTL").boots} == {"0123456789ab"}


def test_a_run_records_the_packages_that_it_rested_on(run_bench):
    recorded = {(each.origin, each.name): each for each in run_bench("IOCTL").inputs}
    assert recorded["debian", "gcc-14"].version.startswith("14.")
    assert len(recorded["debian", "gcc-14"].sha256) == 64
    assert recorded["python", "numpy"].version == version("numpy")
    assert ("python", "pytest") not in recorded


def test_a_counted_run_is_not_charged_for_the_timed_runs_database(bed, tmp_path):
    def cost(counted):
        plan = new_run(Settings(), ["MYSQL"], full=True, counted=counted).plans[0]
        experiment = create_experiment(plan, bed, tmp_path)
        return experiment.set_up_seconds(), experiment.disk_bytes()

    assert all(10 * small < large for small, large in zip(cost(True), cost(False), strict=True))
