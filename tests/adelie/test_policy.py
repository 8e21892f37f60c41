# SPDX-License-Identifier: GPL-2.0-only
"""The list of modules as a policy, and what adelie-status says of it."""

import json
import random
import re
import shlex
import statistics
from fnmatch import fnmatchcase
from itertools import pairwise

import pytest

from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.testbed.moving import moving

from .server import PARAMETERS, Server, eventually

pytestmark = pytest.mark.vm

NAMES = f"{PARAMETERS}/module_names"
STATUS = data_dir("kernel-src") / "tools/adelie-status"
NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


def status(server):
    """Its exit status agrees with what it prints."""
    done = server.guest.run(f"{NOBODY} sh {server.guest.put(STATUS, '/tmp')} --json")
    report = json.loads(done.stdout)
    assert done.status == (not report["protected"]) == bool(report["problems"]), done
    return report | {"modules": {each.pop("name"): each for each in report["modules"]}}


def periods(server):
    text = server.sh("cd /sys/module; grep . */randmod/period_ms")
    return {name: int(ms) for name, ms in re.findall(r"(\w+)/randmod/period_ms:(\d+)", text)}


def test_a_name_waits_for_its_module_which_can_leave_and_come_again(server):
    mappings = server.stats()["mappings"]
    log = server.logs("modprobe randmod module_names=fuse,e1000 rand_period=1")
    assert "randmod: fuse is not loaded, and will move when it is" in log
    for _ in range(3):
        server.sh("modprobe fuse")
        eventually(lambda: server.randmod("moves", "fuse") > 5)
        server.sh("rmmod fuse")
    server.sh("rmmod randmod")
    assert server.stats()["mappings"] == mappings
    assert server.stats()["dormant"] == 0


def test_a_module_that_cannot_move_does_not_fail_the_list(server):
    log = server.logs("modprobe randmod module_names=mbcache,e1000 rand_period=1")
    assert "randmod: mbcache was not built as movable: add it to MOVABLE_MODULES" in log
    eventually(lambda: server.randmod("moves", "e1000") > 5)
    server.sh("rmmod randmod")


@pytest.mark.parametrize("name", ["mbcache", "e100"])
def test_a_benchmark_stops_at_one_that_does_not_move(server, name):
    with pytest.raises(AdelieError) as error, moving(server.guest, ["e1000", name], 20):
        pass
    assert f"/{name}/" in error.value.excerpt
    assert server.state("e1000").startswith("unlisted")


def test_with_no_list_everything_moves_and_with_an_empty_one_nothing(server):
    server.sh("modprobe randmod")
    assert server.sh(f"cat {NAMES}") == "all\n"
    assert set(periods(server).values()) == {20}
    assert "is empty, so nothing moves" in server.logs(f"echo >{NAMES}")
    assert set(periods(server).values()) == {0}
    server.sh("rmmod randmod")


def expected_periods(entries, names, movable):
    def asked(name):
        matching = [e for e in entries if e[0] == "all"]
        matching += [e for e in entries if fnmatchcase(name, e[0].replace("e-c", "e_c"))]
        return matching[-1][1] if matching else 0

    wanted = {name: asked(name) for name in names}
    step = min((ms for name, ms in wanted.items() if ms and name in movable), default=1)
    return {name: ms // step * step if name in movable else ms for name, ms in wanted.items()}


def test_random_lists_give_the_periods_that_the_rules_say(server):
    draw = random.Random(19)
    patterns = ["all", "e1000", "e1000?", "e*", "nvme-core", "nvme*", "[a-e]*", "[!e]*", "absent"]
    with server.moving(100, "all"):
        names = list(periods(server))
        movable = {name for name in names if not server.state(name).startswith("fixed")}
        for _ in range(25):
            entries = [(draw.choice(patterns), 100)]
            entries += [
                (draw.choice(patterns), draw.choice([0, 30, 100, 250, 60000]))
                for _ in range(draw.randrange(5))
            ]
            words = [{0: f"-{p}", 100: p}.get(ms, f"{p}:{ms}") for p, ms in entries]
            text = "".join(
                word + draw.choice([",", ", ", " ", ",,", "\t", ",\r"]) for word in words
            )
            server.sh(f"echo {shlex.quote(text)} >{NAMES}")
            assert periods(server) == expected_periods(entries, names, movable), text
            assert server.sh(f"cat {NAMES}").strip() == ",".join(words).replace("e-c", "e_c")


def test_each_module_has_its_own_period_and_they_share_the_rounds(server):
    before = {name: server.randmod("moves", name) for name in ("e1000", "e1000e")}
    rounds = server.stats()["rounds"]
    with server.moving(40, "e1000:5,e1000e", "dormancy=0"):
        eventually(lambda: server.stats()["rounds"] > rounds + 200)
    often, seldom = (server.randmod("moves", name) - moves for name, moves in before.items())
    assert often == server.stats()["rounds"] - rounds
    assert abs(seldom - often / 8) <= 1


def test_the_status_does_not_vouch_for_entries_that_it_cannot_read(server):
    with server.moving(20, "e1000," * 700 + "misspelt"):
        (problem,) = status(server)["problems"]
    assert "its last entries are not checked" in problem


def test_the_status_of_each_state(server):
    report = status(server)
    assert report["problems"] == ["no module is listed: boot with adelie.move=all, or load randmod"]
    assert report["modules"]["e1000"]["state"] == "unlisted"
    assert report["modules"]["e1000"]["period_ms"] is None

    stay = "/sys/module/adelie/parameters/stay_home"
    server.sh(f"echo ena >{stay}; modprobe ena; echo >{stay}")
    with server.moving(1, "adelie_*,nvme-core:7,fuse"):
        eventually(lambda: server.state() == "dormant")
        report = status(server)
        assert report["problems"] == []
        assert report["list"] == "adelie_*,nvme_core:7,fuse"
        assert report["modules"]["adelie_probe"] in [
            {"state": "dormant", "period_ms": 1, "bits": bits, "oldest_ms": 0, "reason": None}
            for bits in (32.0, 41.0)
        ]
        assert report["modules"]["nvme_core"]["period_ms"] == 7
        assert report["modules"]["ena"]["state"] == "home"
        assert (report["modules"]["ena"]["bits"], report["modules"]["ena"]["oldest_ms"]) == (
            17,
            None,
        )
        assert report["modules"].keys() == set(server.sh("cut -d' ' -f1 /proc/modules").split())

        server.sh(f"echo 0 >{PARAMETERS}/dormancy")
        assert status(server)["modules"]["adelie_probe"]["state"] == "moving"
        server.sh("echo -1 >/sys/kernel/debug/adelie/fail_alloc/times")
        server.sh("cd /sys/kernel/debug/adelie/fail_alloc; echo 0 >verbose; echo 100 >probability")
        eventually(lambda: server.state().startswith("stalled"))
        assert "adelie_probe skipped its last move" in " ".join(status(server)["problems"])
        server.sh("echo 0 >/sys/kernel/debug/adelie/fail_alloc/probability")
        eventually(lambda: status(server)["protected"])

        server.sh(f"echo 'e1000,ena,mbcache,e10000,-kvm*,virtio_blk' >{NAMES}")
        assert [" ".join(text.split()[:5]) for text in sorted(status(server)["problems"])] == [
            "ena stays at home because",
            "mbcache was not built as",
            "the entry -kvm* matches no",
            "the entry e10000 matches no",
            "the entry virtio_blk matches only",
        ]
        table = server.guest.run("sh /tmp/adelie-status")
        assert re.search(r"^e1000 +moving +1 +\d\d\.0 +\d+$", table.stdout, re.M)
        assert (table.status, len(table.stderr.splitlines())) == (1, 5)
    server.sh("rmmod ena")
    assert server.guest.run("sh /tmp/adelie-status --jsno").status == 2


@pytest.mark.parametrize(
    ("release", "date", "newer"),
    [
        ("6.12.99+deb13-amd64", "2020-01-01", False),
        ("6.12.100+deb13-amd64", "2020-01-01", False),
        ("6.12.101+deb13-amd64", "2020-01-01", True),
        ("6.13-amd64", "2020-01-01", True),
        ("6.1.0-40-amd64", "2020-03-01", True),
    ],
)
def test_the_status_knows_a_newer_stock_kernel(server, release, date, newer):
    ours = "/boot/vmlinuz-6.12.9-KASLR /boot/vmlinuz-6.12.100-KASLR"
    server.sh(f"touch -d 2020-02-01 {ours}; touch -d {date} /boot/vmlinuz-{release}")
    done = server.guest.run(["sh", server.guest.put(STATUS), "--kernels"])
    server.sh("rm /boot/vmlinuz-*")
    assert done.status == newer
    assert (f"kernel {release} is newer than 6.12.100-KASLR" in done.stderr) == newer


def test_moves_have_jitter_and_keep_the_period(testbed):
    """By the instruction clock, on which a timer is never late."""
    server = Server(testbed, icount=True, append="lpj=40000 nolapic_timer")
    # The timer that the mover is waiting for is the only one that is far off and not a tick's.
    soonest = r"grep -A1 hrtimer_wakeup /proc/timer_list | grep -o 'at [0-9]*' | sort | tail -n1"
    with server.moving(2000, options="dormancy=0"):
        seen = server.sh(f"for i in $(seq 80); do {soonest}; sleep 1; done", 300)
    times = sorted({int(word) / 1e6 for word in seen.split()[1::2]})
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert len(gaps) > 20
    assert all(1750 <= gap <= 2250 for gap in gaps), gaps
    assert max(gaps) - min(gaps) > 100
    assert abs(statistics.mean(gaps) - 2000) <= 250 / len(gaps)


def test_one_word_on_the_command_line_moves_the_root_file_system_from_the_start(testbed):
    server = Server(testbed, append="adelie.move=all,-mbcache,-randmod,ext4:5")
    assert "randmod" not in server.sh("lsmod")
    assert server.randmod("moves", "ext4") > 2
    assert status(server)["problems"] == []
    assert "virtio_blk" in status(server)["built_in"]
    assert server.sh("sh /tmp/adelie-status").endswith(" moving, and 1 are not listed\n")

    with server.moving(20, "e1000"):
        assert server.state("ext4").startswith("unlisted")
    assert (periods(server)["ext4"], periods(server)["adelie_probe"]) == (5, 20)
    server.sh("modprobe randmod rand_period=10")
    assert (periods(server)["ext4"], periods(server)["adelie_probe"]) == (5, 10)
    testbed.check_kernel_log()


def test_a_wrong_word_there_is_reported(testbed):
    server = Server(testbed, append="adelie.move=all:fast")
    assert 'the entry "all:fast" has a wrong period' in server.sh("dmesg")
    assert not status(server)["protected"]


def test_the_status_on_a_kernel_without_adelie(testbed):
    testbed.boot("vanilla")
    done = testbed.server.run(["sh", testbed.server.put(STATUS)])
    assert done.status == 1
    assert "has no Adelie: boot one that has" in done.stderr
