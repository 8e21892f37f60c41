# SPDX-License-Identifier: GPL-2.0-only
"""Where modules that do not move are, and who gets to see addresses."""

import re

import pytest

from .server import HERE, PROBE, mapping_at

pytestmark = pytest.mark.vm

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
# All ones is -1, as an argument of a system call.
ADDRESS = re.compile(r"\b(?:0x)?(?!f{16})ff[0-9a-f]{14}\b")
MODULE_WINDOW = 0xFFFFFFFFC0000000


def test_a_module_that_is_not_movable_runs_far_and_stays(server):
    places = []
    for _ in range(6):
        server.sh("modprobe usb_storage")
        places.append((server.randmod("base", "usb_storage"), server.home_text("usb_storage")))
        mappings = server.mappings()
        assert [mapping_at(mappings, at).executable for at in places[-1]] == [True, False]
        server.sh("rmmod usb_storage")
    bases, homes = zip(*places, strict=True)
    assert max(bases) < MODULE_WINDOW <= min(homes)
    assert max(bases) - min(bases) > 2**36
    assert max(homes) - min(homes) > 2**22
    assert server.state("mbcache").startswith("fixed: was not built as movable")


def test_the_administrator_can_keep_a_module_at_home(server):
    setting = "/sys/module/adelie/parameters/stay_home"
    server.sh(f"echo fus,xhci-hcd > {setting}; modprobe -a fuse xhci_hcd; echo > {setting}")
    assert mapping_at(server.mappings(), server.home_text("xhci_hcd")).executable
    assert not mapping_at(server.mappings(), server.home_text("fuse")).executable
    assert server.state("xhci_hcd").startswith("home: stays at home because adelie.stay_home")


def test_the_functions_without_encryption_are_counted(server):
    in_assembly = (HERE / "probe/assembly.S").read_text().count("SYM_FUNC_START")
    assert server.randmod("unencrypted_functions") == in_assembly
    assert server.randmod("unencrypted_functions", "ext4") == 0


def test_perf_names_moving_functions_and_their_callers(server):
    with server.moving(5):
        server.sh(
            f"perf record -q -e cpu-clock -F 200 -g -o /run/perf sh -c 'echo 2000 > {PROBE}/spin'"
        )
    script = server.sh("perf script -i /run/perf -F ip,sym --kallsyms /proc/kallsyms", 300)
    chains = [re.findall(r"[0-9a-f]{16} ([\w.\[\]]+)", chain) for chain in script.split("\n\n")]
    spinning = [chain for chain in chains if chain[:1] == ["probe_spins"]]
    assert len(spinning) > 20, script[:2000]
    for chain in spinning:
        assert "spin_set" in chain
        assert chain[-1] == "entry_SYSCALL_64_after_hwframe"


def test_no_address_reaches_an_unprivileged_user(server):
    sleeper = server.sh(f"{NOBODY} sleep 600 > /dev/null 2>&1 & echo $!").strip()
    files = (
        "/proc/modules /proc/kallsyms /proc/vmallocinfo /proc/timer_list "
        "/proc/[0-9]*/stack /proc/[0-9]*/wchan /proc/[0-9]*/syscall /proc/[0-9]*/stat "
        "/sys/module/*/randmod/* /sys/module/*/sections/.text* /sys/module/randmod/parameters/* "
        "/sys/kernel/debug/adelie/stats"
    )
    look = f"sh -c 'dmesg; head -c 3000000 {files}' 2>/dev/null || true"
    with server.moving(20, "adelie_probe,ext4,jbd2,e1000e"):
        as_root, as_nobody = server.sh(look), server.sh(f"{NOBODY} {look}")
        profile = server.guest.run(f"{NOBODY} perf record -e cpu-clock:k -o /dev/null -a true")
    server.sh(f"kill {sleeper}")

    assert ADDRESS.search(as_root)
    assert "ext4" in as_nobody
    assert ADDRESS.findall(as_nobody) == []
    assert profile.status != 0


def test_only_root_can_read_the_base(server):
    read = f"{NOBODY} cat /sys/module/e1000/randmod/"
    assert server.sh(read + "oldest_ms") == "0\n"
    assert "Permission denied" in server.guest.run(read + "base").stderr


@pytest.mark.parametrize(
    "file", ["/sys/module/e1000/randmod/base", "/sys/kernel/debug/page_tables/kernel"]
)
def test_root_sees_addresses_only_where_kallsyms_would_show_them(server, file):
    def shows(command):
        return bool(ADDRESS.search(server.guest.run(command).stdout))

    powerless = "setpriv --bounding-set=-all --inh-caps=-all"
    restrict = "/proc/sys/kernel/kptr_restrict"
    assert shows(f"cat {file}")
    assert not shows(f"{powerless} cat {file}")
    # It is the opener who counts.
    assert shows(f"{powerless} cat < {file}")
    assert not shows(
        f"was=$(cat {restrict}); echo 2 > {restrict}; cat {file}; echo $was > {restrict}"
    )


def test_vmallocinfo_does_not_give_the_alias_of_a_caller(server):
    (caller,) = re.findall(r"(\S+) pages=37 ", server.sh("cat /proc/vmallocinfo"))
    assert int(caller, 16) >= MODULE_WINDOW


def test_a_watchpoint_that_would_miss_accesses_is_refused(server):
    def watch(address):
        return server.guest.run(f"perf stat -e mem:{address:#x}/4:w true").stderr

    assert re.search(r"\b0 +mem:", watch(MODULE_WINDOW - 8))
    assert "not supported" in watch(server.table(f"{PROBE}/data")["variable"])


def test_only_those_who_may_profile_the_kernel_get_interrupted_registers(server):
    record = "perf record -q -e cpu-clock:u -o /dev/null"
    server.sh(f"{record} --intr-regs=ip true")
    server.sh(f"{NOBODY} {record} true")
    assert server.guest.run(f"{NOBODY} {record} --intr-regs=ip true").status != 0
