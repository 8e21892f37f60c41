# SPDX-License-Identifier: GPL-2.0-only
"""The whole split kernel, with its drivers: under load, against the selftests, and as patched."""

import re

import pytest

from adelie.bench import new_run
from adelie.bench.runner import Runner
from adelie.defences.split.experiments.split import AS_BOUND, CLOSING_SECONDS, bind, workers_bound
from adelie.defences.split.twins import code
from adelie.defences.split.twins.image import load_image
from adelie.experiments import httpd
from adelie.experiments.ab import run_ab
from adelie.experiments.calls import Calls

pytestmark = [pytest.mark.vm, pytest.mark.slow]

SOAK_MINUTES = 10
FILE_BYTES = 8192
KERNEL_MAP = 0xFFFFFFFF80000000


def test_apache_serves_for_ten_minutes_under_a_bound_user_and_interface(testbed):
    testbed.boot("split", client=True)
    server = testbed.server
    bind(testbed, ["users", "interface"])
    httpd.serve(testbed, [FILE_BYTES], 8)
    assert workers_bound(testbed) == {True}
    interface = server.run("cat /sys/kernel/split/hdn_napi_if_list", check=True).stdout.strip()
    assert "e1000e" in server.run(f"readlink /sys/class/net/{interface}/device/driver").stdout

    def disk_reads():
        return int(server.run("cat /sys/block/nvme0n1/stat").stdout.split()[0])

    # With the cache dropped, the workers read the file through ext4 and nvme.
    drop = (
        f"timeout {60 * SOAK_MINUTES} sh -c 'while sleep 1; do sync; sysctl vm.drop_caches=1; done'"
    )
    server.run(f"{drop} >/dev/null 2>&1 &", check=True)
    reads, url = disk_reads(), httpd.url(testbed, FILE_BYTES)
    reports = [
        run_ab(testbed.client, url, FILE_BYTES, concurrency=8, seconds=60)
        for _ in range(SOAK_MINUTES)
    ]
    print(f"{sum(report.requests for report in reports):,} requests, {disk_reads() - reads} reads")
    assert disk_reads() - reads > 30 * SOAK_MINUTES
    assert "[error]" not in server.run("cat /tmp/adelie-apache/run/error.log", check=True).stdout
    testbed.check_kernel_log()


def test_the_kernels_selftests_give_the_same_results_on_each_kernel(settings, testbed, tmp_path):
    run = new_run(settings, ["SELFTESTS"], None)
    runner = Runner(run, testbed, tmp_path)
    runner.build()
    runner.measure(tmp_path)
    assert not run.missing()
    results = {(sample.point["test"], *sample.values.values()) for sample in run.samples}
    assert len(results) == len(run.plans[0].points())
    assert sum(passed > 0 and not failed for _, passed, failed in results) >= 30


def test_the_count_sees_hardening_where_it_is_bound_and_nowhere_else(settings, testbed, tmp_path):
    run = new_run(settings, ["SPLIT"], None, counted=True)
    (plan,) = run.plans = [plan for plan in run.plans if plan.name == "SPLIT"]
    (series,) = plan.series = [series for series in plan.series if series.clock == "events"]
    series.repeats, series.variants = 1, series.variants[1:3]
    plan.axes[0].values, plan.options["counted_apache"] = ["apache"], 100
    runner = Runner(run, testbed, tmp_path)
    runner.build()
    runner.measure(tmp_path)
    base, bound = (sample.values for sample in run.samples)
    assert base["clearings"] == 0 < bound["clearings"]
    assert 1.01 < bound["kernel"] / base["kernel"] < 1.6
    assert 4096 < base["sent"] < 6000


def test_no_twin_calls_a_base_function_once_the_kernel_has_patched_itself(testbed):
    """The file has trampolines and indirect calls where the running kernel has direct ones."""
    testbed.boot("split", append="nokaslr")
    image = load_image(testbed.built("split").folder / "vmlinux")
    (text,) = (piece for piece in image.pieces if piece.name == ".text")
    twins = [s for s in image.symbols if s.name.startswith(code.PREFIX) and s.function]

    def calls():
        inside = (twin for twin in twins if image.piece_at(twin.start) is text)
        found = (code.branches(image, twin.start, twin.size) for twin in inside)
        return {branch.address: branch.target for branches in found for branch in branches}

    linked = calls()
    with testbed.server.frozen() as memory:
        text.data[:] = memory.read(text.start - KERNEL_MAP, len(text.data))
    patched = {site: target for site, target in calls().items() if target != linked.get(site)}

    targets = {target for target in patched.values() if target}
    assert len({t for t in targets if code.is_marked(image, t)}) > 10
    assert not [image.describe(t) for t in targets if code.header_target(image, t)]


def test_the_gate_is_one_nop_until_something_is_bound_and_after(testbed, tmp_path):
    calls = Calls(tmp_path)

    def count(after=0):
        testbed.server.run(["sleep", str(after)], check=True)
        return calls.measure("icount")["getppid"]

    testbed.boot("unsplit", icount=True)
    calls.set_up(testbed.server)
    vanilla = count()
    testbed.boot("split", icount=True)
    calls.set_up(testbed.server)
    assert count() == vanilla + 1
    for what in ("stranger", "interface"):
        bind(testbed, [what])
        assert vanilla + 1 < count(after=CLOSING_SECONDS) <= vanilla + 5
        bind(testbed, [])
        assert count() == vanilla + 1

    # Bound tasks let go of it when they end, and an interface when it goes.
    calls.measure("icount", through=AS_BOUND)
    bind(testbed, ["interface"])
    testbed.server.run("rmmod e1000e", check=True)
    assert count(after=CLOSING_SECONDS) == vanilla + 1
    testbed.check_kernel_log()


def test_a_module_without_twins_is_refused_even_under_this_kernels_name(testbed, tmp_path):
    module = next(testbed.built("unsplit").folder.rglob("fuse.ko")).read_bytes()
    (tmp_path / "fuse.ko").write_bytes(re.sub(rb"-unsplit (SMP[^\0]*)", rb"-split \1\0\0", module))
    testbed.boot("split")
    done = testbed.server.run(["insmod", testbed.server.put(tmp_path / "fuse.ko")])
    assert "Invalid module format" in done.stderr
    assert re.search(r"version magic .* should be .* split '", testbed.server.run("dmesg").stdout)
