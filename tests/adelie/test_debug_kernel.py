# SPDX-License-Identifier: GPL-2.0-only
"""kaslr-debug: lockdep, full preemption, IBT, KUnit, and the tracers that patch text."""

import re
from pathlib import Path

import pytest

from .server import HERE, PROBE, Server, assert_features_work_while_moving, eventually

pytestmark = [pytest.mark.vm, pytest.mark.slow]

TRACING = "/sys/kernel/tracing"


@pytest.fixture(scope="module", params=["flare=off", "flare=on"])
def booted(request, testbed):
    append = f"kunit.enable=1 adelie.stay_home=mbcache {request.param}"
    server = Server(testbed, "kaslr-debug", append)
    server.sh(f"mountpoint -q {TRACING} || mount -t tracefs none {TRACING}")
    return server


@pytest.mark.parametrize("suite", ["allocator", "counts", "sweep"])
def test_kunit(server, suite):
    results = server.sh(f"cat /sys/kernel/debug/kunit/adelie_{suite}/results")
    assert re.search(r"# Totals: pass:([1-9]\d*) fail:0 skip:0 total:\1\n", results), results


def test_what_drivers_do_works(server):
    assert_features_work_while_moving(server)


def test_page_tables_can_be_dumped_while_they_change(server):
    with server.moving():
        assert [m for m in server.mappings() if m.writable and m.executable] == []


def test_ftrace_leaves_out_modules_that_run_far(server):
    traceable = server.sh(f"cat {TRACING}/available_filter_functions")
    assert "[mbcache]" in traceable
    assert "[ext4]" not in traceable
    with server.moving(20):
        server.sh(f"echo function > {TRACING}/current_tracer; cat {PROBE}/where", 300)
        server.sh(f"echo function_graph > {TRACING}/current_tracer", 300)
        server.sh(f"echo 200 > {PROBE}/nest", 300)
        server.sh(f"echo nop > {TRACING}/current_tracer", 300)


def test_kprobes_work_at_home_and_are_refused_elsewhere(server):
    server.sh(f"echo 'p:still mb_cache_create' > {TRACING}/kprobe_events")
    server.fails(f"echo 'p:moving adelie_probe:probe_where' >> {TRACING}/kprobe_events")
    server.sh(f"echo > {TRACING}/kprobe_events")


def test_tracepoints_fire_in_moving_code(server):
    with server.moving(5, "nvme,nvme-core"):
        server.sh(f"echo 1 > {TRACING}/events/nvme/enable; touch /var/tmp/file; sync")
        eventually(lambda: "nvme_complete_rq" in server.sh(f"cat {TRACING}/trace"))
        server.sh(f"echo 0 > {TRACING}/events/nvme/enable")


def test_other_conventions_work_while_moving(server):
    server.copy_modules(HERE / "conventions")
    server.sh("insmod conventions.ko")
    with server.moving(names="conventions"):
        assert server.sh("cat /sys/module/conventions/parameters/wrong") == "of 8:"


def test_the_kernels_own_assembly_moves_and_passes_its_self_tests(server):
    files = server.sh("find /lib/modules/*/kernel/arch/x86/crypto -name '*.ko'").split()
    names = {Path(file).stem.replace("-", "_") for file in files}
    server.sh(f"dmesg -C; modprobe -a {' '.join(names)}", 900)
    log = server.sh("dmesg -t")
    # Its jump table holds addresses inside a function.
    assert re.findall(r"adelie: (\w+) runs at its home address", log) == ["crc32c_intel"], log
    assert set(re.findall(r"selftest +: (\w+)", server.sh("cat /proc/crypto"))) == {"passed"}

    names.remove("crc32c_intel")
    assert len(names) > 20
    with server.moving(20, ",".join(names)):
        eventually(lambda: server.randmod("moves", "aesni_intel") > 0)


def test_confidentiality_lockdown_hides_the_base(server):
    """Lockdown cannot be undone, so this is the last test of a boot."""
    lockdown, base = "/sys/kernel/security/lockdown", "cat /sys/module/e1000/randmod/base"
    server.sh(f"mount -t securityfs none /sys/kernel/security; echo integrity > {lockdown}")
    assert server.sh(base).startswith("0xff")
    server.sh(f"echo confidentiality > {lockdown}")
    assert "Operation not permitted" in server.guest.run(base).stderr
