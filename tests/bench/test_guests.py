# SPDX-License-Identifier: GPL-2.0-only
"""`adelie bench` and `adelie plot` with real guests."""

import csv
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

from adelie.bench.boots import boot_for
from adelie.bench.schedule import Session
from adelie.core.errors import CommandError
from adelie.experiments import create_experiment
from adelie.experiments.definition import load_plan
from adelie.results import store
from adelie.testbed import open_testbed
from adelie.testbed.moving import moving

from ..adelie.server import eventually

pytestmark = pytest.mark.vm

SMALL = """
TESTS_TO_RUN = ["APACHE", "IOCTL", "MOVE"]
REPEATS = 1
PERIODS_MS = [5]
FILE_SIZES = [512]
CONCURRENCY = [4]
NUM_REQ = 300
"""


def qemu_children(pid):
    found = subprocess.run(["pgrep", "-P", str(pid), "^qemu"], capture_output=True, text=True)
    return [Path("/proc", child) for child in found.stdout.split()]


def wait_for_a_sample_and_two_guests(bench, results):
    deadline = time.monotonic() + 600
    while bench.poll() is None and time.monotonic() < deadline:
        for folder in store.newest_first(results):
            if store.load(folder).samples and len(guests := qemu_children(bench.pid)) == 2:
                return folder, guests
        time.sleep(0.1)
    bench.kill()
    pytest.fail(f"adelie bench took no sample:\n{bench.stderr.read()}")


@pytest.mark.slow
def test_ctrl_c_then_resume_then_plot(testbed, adelie_command, tmp_path):
    testbed.prepare(["vanilla", "kaslr"])
    program, _, host_config = adelie_command
    (tmp_path / "config.py").write_text(Path(host_config).read_text() + SMALL)
    adelie = [program, "--config", "config.py"]

    with subprocess.Popen(
        [*adelie, "bench"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as bench:
        try:
            folder, guests = wait_for_a_sample_and_two_guests(bench, tmp_path / "results")
            bench.send_signal(signal.SIGINT)
            _, messages = bench.communicate(timeout=60)
        finally:
            bench.kill()
    assert bench.returncode == 130, messages
    assert "--resume" in messages
    assert "Traceback" not in messages
    assert not any(guest.exists() for guest in guests)
    stopped = store.load(folder)
    assert stopped.missing()

    subprocess.run([*adelie, "bench", "--resume"], cwd=tmp_path, check=True, timeout=600)
    resumed = store.load(folder)
    assert resumed.samples[: len(stopped.samples)] == stopped.samples
    assert len(resumed.samples) == len(resumed.measured()) == len(resumed.planned())
    for sample in resumed.samples:
        assert (sample.rounds_made > 0) == (sample.variant.endswith(("5ms", "stacks", "alone")))

    subprocess.run([*adelie, "plot"], cwd=tmp_path, check=True, timeout=600)
    assert {path.stem for path in tmp_path.glob("plots/*.png")} >= {"fig8", "fig9", "moves"}
    with (tmp_path / "plots" / "summary.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["experiment"] == "IOCTL"]
    cost = {row["variant"]: float(row["mean"]) for row in rows if row["clock"] == "icount"}
    assert cost["vanilla"] < cost["pic"] < cost["wrappers"] < cost["wrappers-stacks"]


@pytest.fixture(scope="module")
def ioctl(settings, testbed, tmp_path_factory):
    plan = load_plan("IOCTL", settings, "quick")
    experiment = create_experiment(plan, testbed, tmp_path_factory.mktemp("ioctl"))
    experiment.build(["vanilla", "kaslr"])
    return experiment


def test_time_is_never_passed_off_as_instructions(testbed, ioctl):
    testbed.boot("vanilla")
    ioctl.set_up("vanilla", "wall")
    ioctl.select(ioctl.plan.series[0].variants[0])
    with pytest.raises(CommandError, match="does not count instructions"):
        ioctl.measure("icount", {}, lambda: None)


def test_modules_move_on_a_cpu_that_wants_safe_ret(settings, monkeypatch):
    with open_testbed(settings.model_copy(update={"accelerator": "tcg"})) as testbed:
        amd = partial(testbed.boot, qemu_arguments=["-cpu", "EPYC-Milan"])
        monkeypatch.setattr(testbed, "boot", amd)
        vanilla = boot_for(testbed, Session("wall", "vanilla", ""), [])
        kaslr = boot_for(testbed, Session("wall", "kaslr", ""), [vanilla])
        assert "Safe RET" in kaslr.mitigations["spec_rstack_overflow"]
        with moving(testbed.server, ["e1000"], period_ms=1):
            moves = "cat /sys/module/e1000/randmod/moves"
            eventually(lambda: int(testbed.server.run(moves).stdout) > 0)
