# SPDX-License-Identifier: GPL-2.0-only
"""kaslr-debug: lockdep, preemption, IBT, hardened stacks, nohz_full, KUnit, and tracers."""

import re
import time
from pathlib import Path

import pytest

from .server import HERE, PROBE, assert_features_work_while_moving, eventually
from .tampered import TAMPER, TARGET, Tampered

pytestmark = [pytest.mark.vm, pytest.mark.slow]

TRACING = "/sys/kernel/tracing"


@pytest.fixture(scope="module", params=["flare=off", "flare=on"])
def booted(request, testbed):
    append = f"kunit.enable=1 adelie.stay_home=adelie_tamper nohz_full=1 {request.param}"
    server = Tampered(testbed, "kaslr-debug", append)
    server.sh(f"mountpoint -q {TRACING} || mount -t tracefs none {TRACING}")
    return server


@pytest.mark.parametrize("suite", ["allocator", "counts", "sweep"])
def test_kunit(server, suite):
    results = server.sh(f"cat /sys/kernel/debug/kunit/adelie_{suite}/results")
    # No module is dormant under FLARE, and one case is for the near range.
    skipped = (suite == "counts") * (1 + 2 * ("flare=on" in server.sh("cat /proc/cmdline")))
    assert re.search(rf"# Totals: pass:[1-9]\d* fail:0 skip:{skipped} ", results), results


def test_a_pooled_stack_has_a_random_offset_and_nothing_of_the_last_call(server):
    with server.moving(60000, TARGET):
        seen = [server.table(f"{TAMPER}/stacks") for _ in range(20)]
    assert all(not server.is_mapped(each["pointer"]) for each in seen)
    assert len({each["pointer"] % 4096 for each in seen}) > 10
    assert not any(each["finds_secret"] for each in seen)


def test_a_cpu_in_user_mode_with_no_tick_is_not_interrupted(server):
    def calls_and_rounds():
        return int(server.sh("grep CAL: /proc/interrupts").split()[2]), server.stats()["barriers"]

    with server.moving(5, TARGET, "dormancy=0"):
        server.sh("taskset -c 1 timeout 20 sh -c 'while :; do :; done' >/dev/null 2>&1 & sleep 2")
        calls, rounds = calls_and_rounds()
        time.sleep(10)  # A command that polled could run on that CPU, and interrupt it.
        calls_after, rounds_after = calls_and_rounds()
        assert rounds_after - rounds > 300
        assert calls_after - calls < 30
    server.sh("pkill -x timeout || true")


def test_what_drivers_do_works(server):
    assert_features_work_while_moving(server)


def test_page_tables_can_be_dumped_while_they_change(server):
    with server.moving():
        assert [m for m in server.mappings() if m.writable and m.executable] == []


def test_tracers_and_probes_keep_to_the_locking_rules(server):
    """test_tracing.py has what they show."""
    with server.moving(20):
        server.sh(f"cd {TRACING}; echo '*:mod:adelie_probe' >set_ftrace_filter")
        server.sh(f"cd {TRACING}; echo 'r:back adelie_probe:descend' >kprobe_events")
        server.sh(f"echo 1 >{TRACING}/events/kprobes/enable")
        for tracer in ("function", "function_graph"):
            server.sh(f"echo {tracer} >{TRACING}/current_tracer; echo 200 >{PROBE}/nest", 300)
            assert "descend" in server.sh(f"cat {TRACING}/trace")
        server.sh(f"cd {TRACING}; echo nop >current_tracer; echo >set_ftrace_filter", 300)
        server.sh(f"cd {TRACING}; echo 0 >events/kprobes/enable; echo >kprobe_events")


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
    assert "runs at its home address" not in log
    # The self-tests run in threads of their own, after modprobe has returned.
    eventually(lambda: "larval" not in server.sh("cat /proc/crypto"), 300)
    assert set(re.findall(r"selftest +: (\w+)", server.sh("cat /proc/crypto"))) == {"passed"}

    assert "crc32c_intel" in names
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
