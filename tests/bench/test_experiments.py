# SPDX-License-Identifier: GPL-2.0-only
"""That each experiment's load does, in a real guest, what its figure says."""

import pytest

from adelie.bench import new_run
from adelie.core.errors import AdelieError, CommandError
from adelie.defences.adelie.fillers import filler_names
from adelie.experiments import create_experiment
from adelie.experiments.base import SampleError
from adelie.experiments.definition import load_plan
from adelie.testbed.moving import moving, read_stats

pytestmark = pytest.mark.vm


@pytest.fixture
def ready(settings, testbed, tmp_path):
    def start(name, kernel="kaslr", append=""):
        plan = load_plan(name, settings, "quick")
        experiment = create_experiment(plan, testbed, tmp_path)
        experiment.build([kernel])
        testbed.boot(kernel, append=append, client=plan.client)
        experiment.set_up(kernel, "wall")
        return experiment

    yield start
    testbed.check_kernel_log()


def measure(experiment, **point):
    """The values, and the reads that reached the server's disk after the sign of starting."""
    counts = []

    def count():
        counts.append(
            int(experiment.testbed.server.run("cat /sys/block/nvme0n1/stat").stdout.split()[0])
        )

    values = experiment.measure("wall", point, count)
    count()
    before, after = counts
    return values, after - before


@pytest.mark.parametrize(
    ("name", "point"), [("DD", {"block_size": 4096}), ("FILEIO", {"reads": "random"})]
)
def test_cached_reads_leave_the_disk_alone(ready, name, point):
    experiment = ready(name)
    # That thread reads the block bitmaps, at a random moment soon after the mount.
    wait = "while grep -qs ext4lazyinit /proc/[0-9]*/comm; do sleep 0.2; done"
    experiment.testbed.server.run(wait, check=True)
    measure(experiment, **point)  # This reads the programs.
    values, reads = measure(experiment, **point)
    assert values["throughput"] > 0
    assert reads == 0


def test_every_direct_read_reaches_the_disk(ready):
    experiment = ready("NVME")
    values, reads = measure(experiment)
    counted = values["throughput"] * 2**20 / 512 * experiment.option("milliseconds") / 1000
    assert reads >= int(counted) > 0


@pytest.mark.slow
def test_queries_reach_the_disk_and_a_dead_database_gives_no_number(ready, testbed):
    experiment = ready("MYSQL")
    with moving(testbed.server, experiment.plan.modules, 20):
        values, reads = measure(experiment, concurrency=2)
    assert values["throughput"] > 0
    assert reads > values["throughput"]

    def kill():
        testbed.server.run("kill -9 $(cat /tmp/adelie-mysql/pid)", check=True)

    # sysbench's threads race to complain, and each has several ways to put it.
    with pytest.raises(SampleError, match=r"FATAL: .*(connect|gone away)"):
        experiment.measure("wall", {"concurrency": 2}, kill)
    with pytest.raises(SampleError, match=r"FATAL: .*connect"):
        measure(experiment, concurrency=2)


@pytest.mark.slow
def test_the_compile_makes_kernel_objects_and_a_failed_one_is_no_sample(ready, testbed):
    experiment = ready("KERNBENCH", "vanilla")
    assert measure(experiment, load=1)[0]["system"] > 0
    heads = testbed.server.run("find kernbench -name '*.o' -exec head -qc 4 {} +").stdout
    assert heads == "\x7fELF" * 20

    testbed.server.run("rm kernbench/obj/include/generated/autoconf.h", check=True)
    with pytest.raises(CommandError, match=r"autoconf\.h"):
        measure(experiment, load=1)


def test_exposure_sees_the_range_and_the_period_and_needs_moves(ready, testbed):
    experiment = ready("EXPOSURE", append="no5lvl")
    with moving(testbed.server, experiment.plan.modules, 50):
        values, _ = measure(experiment)
    assert 31 < values["code_bits"] <= 32
    assert 16 < values["home_bits"] <= 18
    assert 25 < values["median"] <= values["p99"] <= values["longest"]
    with pytest.raises(SampleError, match="only 0 addresses"):
        measure(experiment)


@pytest.mark.slow
def test_many_modules_move_on_reused_page_tables_and_can_be_profiled(ready, testbed):
    experiment, server = ready("SCALE"), testbed.server

    def allocated_and_moved():
        lines = server.run("sleep 1; grep ^pgalloc /proc/vmstat").stdout.splitlines()
        return sum(int(line.split()[1]) for line in lines), read_stats(server)["retired"]

    with moving(server, filler_names(950), 20, dormancy=False):
        before, _, after = (allocated_and_moved() for _ in range(3))
    assert after[0] - before[0] < (after[1] - before[1]) / 2

    point, variant = {"modules": "5 drivers"}, experiment.plan.series[0].variants[-1]
    with moving(server, experiment.modules(point), variant.period_ms, dormancy=False):
        assert 0 < measure(experiment, **point)[0]["randomizer"] < 100
        (profile,) = experiment.break_down("wall", variant, point).values()
    assert "adelie_prepare_generation" in profile


@pytest.mark.slow
@pytest.mark.parametrize(("flare", "bases_left", "dummy"), [("on", 100, 32), ("off", 0.2, 0)])
def test_flare_sees_the_cover_and_counts_its_costs(
    settings, testbed, tmp_path, flare, bases_left, dummy
):
    (plan,) = new_run(settings, ["FLARE"], None).plans
    variants = {variant.append: variant for variant in plan.series[0].variants}
    experiment = create_experiment(plan, testbed, tmp_path)
    experiment.build(["kaslr"])
    testbed.boot("kaslr", cpus=1, icount=True, append=f"flare={flare}")
    experiment.set_up("kaslr", "icount")
    experiment.select(variant := variants.pop(f"flare={flare}"))
    with pytest.raises(AdelieError, match="did not act on"):
        experiment.select(*variants.values())

    values = experiment.measure("icount", {}, lambda: None)
    assert (values["by_size"], values["dummy"]) == (pytest.approx(bases_left, abs=0.01), dummy)
    assert 100 < values["syscall"] < values["move"] < values["load"] < values["compute"]
    present = experiment.break_down("icount", variant, {})["Present"]
    assert present["0"]
    assert all(present.values()) == (flare == "on")
