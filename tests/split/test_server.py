# SPDX-License-Identifier: GPL-2.0-only
"""The whole split kernel, with its drivers: under load, against the selftests, and as patched."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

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

# Those that an emulator runs in seconds, and whose results do not depend on its speed
SELFTESTS = """
x86/syscall_nt x86/single_step_syscall x86/mov_ss_trap x86/fsgsbase x86/corrupt_xstate_header
x86/sigaltstack clone3/clone3 clone3/clone3_clear_sighand core/close_range_test exec/null-argv
exec/recursion-depth filelock/ofdlocks mincore/mincore_selftest mm/map_populate
mm/map_fixed_noreplace mm/mremap_dontunmap mm/mlock2-tests net/socket net/reuseaddr_conflict
net/psock_snd net/sk_bind_sendto_listen net/af_unix/msg_oob net/af_unix/unix_connect
pidfd/pidfd_open_test pidfd/pidfd_wait proc/fd-001-lookup proc/fd-002-posix-eq
proc/proc-self-syscall proc/proc-self-wchan proc/proc-uptime-001 proc/self proc/thread-self
ptrace/peeksiginfo ptrace/get_syscall_info sigaltstack/sas syscall_user_dispatch/sud_test
timers/nanosleep
"""
# Lines of TAP, and of the x86 tests' own format
VERDICT = re.compile(r"^(?:(?:not )?ok \d+(?:.*# (?:SKIP|XFAIL))?|\[(?:OK|FAIL|SKIP)\])", re.M)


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


def test_the_kernels_selftests_give_the_same_results_bound_and_unbound(testbed, tmp_path):
    folder = tmp_path / "selftests"
    folder.mkdir()
    with testbed.built("split").recipe.source.unpacked() as tree:
        sources = tree / "tools/testing/selftests"

        def compile_one(name):
            flags = ["-O2", "-w", "-D_GNU_SOURCE=", "-static", "-pthread", f"-I{sources}"]
            output = folder / name.replace("/", "-")
            subprocess.run(["gcc", *flags, sources / f"{name}.c", "-o", output], check=True)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(compile_one, SELFTESTS.split()))

    def results(through):
        """Each gets its own boot, since some tests leave a socket file or a changed device."""
        testbed.boot("split")
        inside, found = testbed.server.put(folder), {}
        for test in sorted(path.name for path in folder.iterdir()):
            done = testbed.server.run([*through, f"{inside}/{test}"], timeout=200)
            found[test] = done.status, sorted(VERDICT.findall(done.stdout))
        testbed.check_kernel_log()
        return found

    unbound, bound = results([]), results(AS_BOUND)
    print({name: (status, len(cases)) for name, (status, cases) in unbound.items()})
    assert bound == unbound
    assert sum(status == 0 for status, _ in bound.values()) >= 30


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
