# SPDX-License-Identifier: GPL-2.0-only
"""With `all`: real modules that come and go, and lockdown."""

import random
import time
from pathlib import Path

import pytest

from adelie.defences.adelie.torture import leaks
from adelie.testbed.moving import read_memory

from .server import PARAMETERS, Server, eventually
from .test_policy import NAMES, periods, status
from .tracing import KERNEL, Traced, tool

pytestmark = [pytest.mark.vm, pytest.mark.slow]

MINUTES = 10
# The inner namespace knows no way back but through the translated address.
NAT = """set -e
modprobe -a veth nft_chain_nat nft_masq
for side in inner outer; do
    ip netns add $side; ip link add to-$side type veth peer eth netns $side
    ip link set to-$side up; ip -n $side link set eth up
done
ip address add 10.1.0.1/24 dev to-inner; ip -n inner address add 10.1.0.2/24 dev eth
ip address add 10.2.0.1/24 dev to-outer; ip -n outer address add 10.2.0.2/24 dev eth
ip -n inner route add default via 10.1.0.1; echo 1 >/proc/sys/net/ipv4/ip_forward
"""
RULES = "table ip nat { chain out { type nat hook postrouting priority 100; masquerade; }; }"
PING = "ip netns exec inner {} ping -q -c3 -i0.1 -W5 10.2.0.2"


def test_real_modules_come_and_go_in_any_order_while_nat_passes_traffic(testbed):
    server, draw = Traced(testbed), random.Random(19)
    files = server.sh("find /lib/modules -name '*.ko' -not -path '*/samples/*'").split()
    names = sorted({Path(file).stem.replace("-", "_") for file in files} - {"randmod"})
    assert len(names) >= 150
    assert {"nf_conntrack", "nf_nat"} <= set(names)

    def loaded():
        return set(server.sh("cut -d' ' -f1 /proc/modules").split())

    def translate():
        server.sh(NAT)
        assert server.guest.run(PING.format(tool("busybox"))).status != 0
        server.sh(f"{tool('nft')} '{RULES}'")
        server.sh(PING.format(tool("busybox")))
        assert server.randmod("moves", "nf_conntrack") > 1 < server.randmod("moves", "nf_nat")
        server.sh(f"{tool('nft')} flush ruleset; ip netns del inner; ip netns del outer")
        eventually(lambda: "to-" not in server.sh("ip link"))

    needed, before = loaded() | {"randmod"}, read_memory(server.guest)
    changes = dict.fromkeys(["modprobe", "modprobe -r", "nat"], 0)
    with server.moving(5, "all"):
        server.sh(f"modprobe -a {' '.join(names)}; insmod adelie_noinstr.ko", 1200)
        assert status(server)["problems"] == []
        said = server.sh("sh /tmp/adelie-status")
        assert said.endswith("all moving, but for adelie_noinstr, whose noinstr code cannot\n")
        server.sh(f"echo 'all,adelie_noin*' >{NAMES}")
        assert [text.split(",")[0] for text in status(server)["problems"]] == [
            "adelie_noinstr cannot move"
        ]
        assert set(names) <= {name for name, ms in periods(server).items() if ms == 5}
        server.sh(f"rmmod adelie_noinstr; echo all >{NAMES}")

        deadline, optional = time.monotonic() + 60 * MINUTES, sorted(set(names) - needed)
        while time.monotonic() < deadline:
            for _ in range(10):
                now, some = loaded(), draw.sample(optional, 12)
                # A module that another uses stays.
                jobs = [f"modprobe {'-r ' * (name in now)}{name} &" for name in some]
                server.guest.run(f"{' '.join(jobs)} wait", timeout=600)
                changes["modprobe"] += len(loaded() - now)
                changes["modprobe -r"] += len(now - loaded())
            translate()
            changes["nat"] += 1
            assert status(server)["problems"] == []
            testbed.check_kernel_log()
    after = read_memory(server.guest)
    print(f"{len(names)} modules: {changes}, and {after['retired']} moves")
    assert min(changes["modprobe"], changes["modprobe -r"]) > len(names)
    assert [text for text in leaks(before, after) if "retired" in text or "stacks" in text] == []
    assert after["mappings"] == len(loaded())


def test_under_lockdown_protection_only_goes_up(testbed):
    server = Server(testbed, KERNEL)
    server.sh("modprobe randmod module_names=e1000*:10,-e1000e,nvme rand_period=20")
    server.sh("mount -t securityfs none /sys/kernel/security")
    server.sh("echo integrity >/sys/kernel/security/lockdown")

    before = periods(server)
    for command in (
        f"echo 21 >{PARAMETERS}/rand_period",
        f"echo 0 >{PARAMETERS}/randomize_stack",
        f"echo 'e1000*:11,-e1000e,nvme' >{NAMES}",
        f"echo 'e1000*:10,-e1000e' >{NAMES}",
        f"echo 'e1000*:10,-e1000e,nvme,-nvme' >{NAMES}",
        f"echo 'e1000*:10,-e1000e,nvme,e1000:500' >{NAMES}",
        "echo all >/sys/module/adelie/parameters/stay_home",
        "rmmod randmod",
    ):
        assert "the kernel is locked down" in server.fails(command), command
        assert periods(server) == before
    assert server.number(f"{PARAMETERS}/rand_period") == 20

    server.sh(f"echo 10 >{PARAMETERS}/rand_period; echo 'e1000*:5,e1000e,nvme,all:5' >{NAMES}")
    assert [periods(server)[name] for name in ("e1000", "e1000e", "nvme", "ext4")] == [5, 10, 10, 5]
    testbed.check_kernel_log()
