# SPDX-License-Identifier: GPL-2.0-only
"""A simulated testbed, so that whole runs take milliseconds."""

import random
import re
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest

from adelie import bench, testbed
from adelie.defences.adelie import fillers
from adelie.defences.adelie.experiments import ioctl, prices, validate
from adelie.experiments import busy, meter
from adelie.experiments.definition import load_plan
from adelie.results import store
from adelie.settings import Settings
from adelie.testbed.counter import Counts

DATA = Path(__file__).parent / "bench/data"
SMALL = {
    "tests_to_run": ["APACHE", "IOCTL"],
    "repeats": 2,
    "periods_ms": [5],
    "file_sizes": [512],
    "concurrency": [4],
}
CALL_COSTS = {
    "vanilla": 300,
    "kaslr-ADELIE_MOVABLE=0": 305,
    "kaslr-UNENCRYPTED=y": 315,
    "kaslr": 325,
}
# In picoseconds
PRICES = {
    f"{event}_{level}": 1000 * price
    for event, both in {
        "instruction": (0.2, 0.5),
        "wrapped": (5, 10),
        "switched": (10, 20),
        "stub": (5, 10),
        "ioctl": (200, 300),
        "clearing": (10, 30),
        "block": (0, 4),
        "refill": (5, 10),
        "send": (1000, 2000),
        "receive": (500, 1000),
        "barrier_send": (800, 1500),
        "barrier_receive": (400, 700),
    }.items()
    for level, price in zip(("low", "high"), both, strict=True)
} | {"wrapped_instructions": 20, "switched_instructions": 30, "stub_instructions": 3}


class SimulatedCounter:
    """A request takes 200,000 instructions, and starting a run 70,000."""

    def __init__(self, bed):
        self.bed, self.server, self.mover, self.sent = bed, Counter(), Counter(), 0

    def serve(self, requests):
        bed, far = self.bed, self.bed.kernel == "kaslr"
        rounds, calls = (requests // 10 if bed.period_ms else 0), requests * bed.wrapped_calls * far
        switches = calls * bool(bed.period_ms)
        self.server.update(user=50_000 * requests + 70_000, kernel=150_000 * requests)
        self.server.update(kernel=20 * calls + 10 * switches, wrapped=calls, switches=switches)
        self.server.update(ticks=3, in_ticks=9000, epochs=8, pages=1600)
        self.mover.update(kernel=40_000 * rounds, rounds=rounds, flushes=rounds)
        self.sent += 1100 * requests

    def read(self):
        cpus = self.server, Counter(), self.mover
        return [Counts(*(cpu[name] for name in Counts._fields)) for cpu in cpus]

    def set_mode(self, mode):
        pass


class SimulatedGuest(testbed.Guest):
    def __init__(self, name, bed):
        self.name, self.bed = name, bed

    def stream(self, command, stdout, stderr, *, timeout):
        words = command.split() if isinstance(command, str) else list(command)
        words[0] = Path(words[0]).name
        status, output = self.bed.intercept(words) or (0, None)
        if output is None:
            if words[0] == "ab":
                stdout(b"Benchmarking 192.0.2.1 (be pat")
                stdout(b"ient)...")
            output = self.bed.answer(words)
        (stderr if status else stdout)(output.encode())
        return status

    def put(self, source, folder=testbed.WORK_DIR):
        return f"{folder}/{source.name}"

    def get(self, source, destination):
        raise FileNotFoundError(source)


class SimulatedTestbed(testbed.Testbed):
    """Two CPUs, one of them busy. Tests change the attributes to make it misbehave."""

    server = client = None

    def __init__(self):
        self.server, self.client = SimulatedGuest("server", self), SimulatedGuest("client", self)
        self.boots = []
        self.intercept = lambda words: None
        self.mitigations = lambda kernel, append: {"retbleed": "Not affected"}
        self.build_id = {"vanilla": "a" * 64, "kaslr": "b" * 64, "pic": "d" * 64}
        self.move_share = 1.0
        self.kaslr_speed = 1.0
        self.own_mitigations = lambda: None
        self.trouble = None
        self.accelerator_name = "tcg"
        self.noise = random.Random(2)
        self.wrapped_calls = 10
        self.native_cost = 1.0

    def prepare(self, kernels):
        self.prepared = kernels

    def built(self, kernel):
        raise NotImplementedError

    def boot(self, kernel, *, cpus=None, icount=False, append="", client=False):
        self.kernel, self.icount, self.append = kernel, icount, append
        self.boots.append((kernel, icount, append))
        self.seconds, self.moves, self.moving, self.period_ms = 1.0, 0, 0, None
        self.counts = None

    def boot_counting(self, kernel, *, append, client):
        self.boot(kernel, icount=True, append=append)
        self.counts = SimulatedCounter(self)

    def counter(self):
        return self.counts

    def run_natively(self, program, arguments, names):
        """The prices, or a workload that costs `native_cost` times the middle of their range."""
        if not arguments:
            return PRICES
        calls, stubs, pages, period_us, _ = arguments
        added = calls * (15 + 7.5 * stubs) + (750 + 550 + 7.5 * pages) / period_us
        return {"plain": 1e6, "added": 1000 * added * self.native_cost, "moves": 1e6 / period_us}

    def server_address(self, nic="e1000e"):
        return "192.0.2.1"

    def build_module(self, folder, kernel, variables=()):
        return [Path(f"{'-'.join([kernel, *variables])}.ko")]

    def check_kernel_log(self, expect=()):
        if self.trouble:
            raise self.trouble

    def accelerator(self):
        return self.accelerator_name

    def provenance(self):
        return testbed.Provenance(
            kernel=self.kernel,
            kernel_release=f"6.12.0-{self.kernel}",
            source_version="6.12.0",
            config_hash=self.kernel,
            compiler="gcc 12",
            accelerator="tcg" if self.icount else self.accelerator(),
            icount=self.icount,
            cpus=1 if self.icount else 2,
            command_line=self.append,
            qemu_version="7.2",
            guest_cpu="simulated",
            host_cpu="simulated",
            mitigations=self.mitigations(self.kernel, self.append),
        )

    def work_for_a_second(self):
        self.seconds += 1
        if self.period_ms:
            self.moves += int(self.move_share * 1000 / self.period_ms)
        return self.noise.gauss(1, 0.005) * (self.kaslr_speed if self.kernel == "kaslr" else 1)

    def answer(self, words):
        match words:
            case ["meter", *modules]:
                self.seconds += 1e-6 * bool(self.counts)
                moves = "".join(f"moves.{name} {self.moves}\n" for name in modules)
                return f"clock_ns {self.seconds * 1e9:.0f}\nidle_ns {self.seconds * 1e9:.0f}\n" + (
                    f"cpus 2\n{moves}"
                )
            case ["insmod", path]:
                self.driver = Path(path).stem
            case ["loop", "time", _, waste]:
                calls = 2e4 * (100 - int(waste)) * self.work_for_a_second()
                return f"calls {calls:.0f}\nelapsed_ns 1000000000\n"
            case ["loop", "count", _, waste]:
                self.work_for_a_second()
                cost = CALL_COSTS[self.driver] * 1000 // (100 - int(waste))
                return f"calls 10\ninstructions {cost}\n"
            case ["busy", _, _]:
                self.work_for_a_second()
                rounds = 10 if self.period_ms else 0
                extra = 777 + rounds * (9000 + 1000 * self.moving)
                return f"extra {extra}\nmoves {rounds * self.moving}\nflushes {rounds}\n"
            case ["sleep", _, "read", *_]:
                return f"0 {self.counts.sent}\n"
            case ["ab", *_, count, url]:
                requests = 200
                if self.icount:
                    self.counts.serve(requests := int(count))
                size, rate = int(url.rpartition("/")[2]), 400 * self.work_for_a_second()
                report = (DATA / "ab-counted.txt").read_text().partition("(be patient)...")[2]
                for label, value in [
                    ("Document Length", size),
                    ("Complete requests", requests),
                    ("HTML transferred", requests * size),
                    ("Requests per second", rate),
                ]:
                    report = re.sub(rf"({label}: +)\S+", rf"\g<1>{value}", report)
                return report
            case ["modprobe", "randmod", names, period, *_]:
                self.moving = len(names.split(","))
                assert self.kernel == "kaslr"
                assert self.period_ms is None
                self.period_ms = int(period.removeprefix("rand_period="))
            case ["sh", "-ec", script, "sh", period] if "rand_period" in script:
                self.period_ms = int(period)
            case ["rmmod", "randmod"]:
                self.period_ms = None
            case ["cat", "/sys/kernel/notes", *_]:
                return self.build_id[self.kernel]
        return ""


@pytest.fixture
def bed(monkeypatch, tmp_path):
    """The testbed that `run_bench` gets. The working folder is empty."""
    simulated = SimulatedTestbed()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bench, "open_testbed", lambda settings: nullcontext(simulated))
    for module in (meter, ioctl, busy, fillers):
        monkeypatch.setattr(module, "compile_static", lambda source, to: to / source.stem)
    for module in (prices, validate):
        monkeypatch.setattr(module, "build_with_rig", lambda source, to: to / source.stem)
        monkeypatch.setattr(module, "run_with_rig", simulated.run_natively)
    monkeypatch.setattr("adelie.core.process.cores", lambda: 2)
    monkeypatch.setattr(bench, "disk_needed", lambda kernels, settings: 0)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    return simulated


@pytest.fixture
def latest():
    return lambda: store.load(store.newest_first(store.RESULTS_DIR)[0])


def without_model(*arguments):
    plan = load_plan(*arguments)
    plan.model, plan.series = None, [series for series in plan.series if series.clock != "events"]
    return plan


@pytest.fixture
def run_bench(bed, latest, monkeypatch):
    """Run `adelie bench` at small sizes, and return the stored run."""

    def run(*tests, full=None, resume=False, note=None, counted=False, model=False, **settings):
        monkeypatch.setattr(bench, "load_plan", load_plan if model else without_model)
        bench.run_bench(Settings(**SMALL | settings), list(tests), full, resume, note, counted)
        return latest()

    return run


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr("adelie.report.plot.draw", lambda run, summaries, out: [])
