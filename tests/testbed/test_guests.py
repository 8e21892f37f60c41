# SPDX-License-Identifier: GPL-2.0-only
"""The testbed interface, on one boot of the pair."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from adelie.core.errors import CommandError, GuestError

pytestmark = pytest.mark.vm


@pytest.fixture(scope="module")
def pair(testbed):
    testbed.boot("vanilla", client=True)
    return testbed


@pytest.mark.parametrize("nic", ["e1000e", "e1000"])
def test_each_address_is_reached_through_its_own_nic(pair, nic):
    def received():
        counter = f"/sys/bus/pci/drivers/{nic}/0*/net/*/statistics/rx_packets"
        return int(pair.server.run(f"cat {counter}", check=True).stdout)

    # Nothing listens, so "connection refused" (7) is the server's answer.
    before = received()
    assert pair.client.run(["curl", "-sm", "20", pair.server_address(nic)]).status == 7
    # The drivers read the hardware's counters only now and then, unless ethtool asks.
    pair.server.run(f"ethtool -S $(ls /sys/bus/pci/drivers/{nic}/0*/net)", check=True)
    assert received() > before


def test_commands_overlap(pair):
    pair.server.run("mkfifo meeting", check=True)
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(pair.server.run, "cat meeting")
        pair.server.run("echo hello >meeting", check=True)
    assert reader.result().stdout == "hello\n"


def test_a_daemon_outlives_its_command_and_can_still_print(pair):
    pair.server.run("mkfifo go done; (read _ <go; echo noise; echo alive >done) &", check=True)
    assert pair.server.run("echo >go; cat done").stdout == "alive\n"


def test_a_command_that_overruns_is_killed_and_the_guest_lives(pair):
    with pytest.raises(GuestError, match="did not finish within 1 s"):
        pair.server.run("sleep 600 & sleep 600", timeout=1)
    assert pair.server.run("while pgrep -x sleep; do :; done").status == 0


def test_files_travel_both_ways_unchanged(pair, tmp_path):
    content = random.Random(1).randbytes(3_000_001)
    source = tmp_path / "-a folder" / "it's $data"
    source.parent.mkdir()
    source.write_bytes(content)

    there = pair.server.put(source.parent, "/tmp/new place")
    pair.server.get(f"{there}/{source.name}", tmp_path / "back")
    with pytest.raises(CommandError, match="No such file"):
        pair.server.get("absent", tmp_path / "back")

    assert there == "/tmp/new place/-a folder"
    assert (tmp_path / "back").read_bytes() == content


def test_the_server_has_what_tests_rely_on(pair):
    def output(command):
        return pair.server.run(command, check=True).stdout

    assert {"e1000e", "e1000", "nvme", "ext4"} <= set(output("lsmod").split())
    assert output("findmnt -no SOURCE,FSTYPE /").split() == ["/dev/nvme0n1", "ext4"]
    assert "current_kernel" in output("modprobe fuse && ls /sys/kernel/debug/page_tables")
    assert output("setpriv --reuid=nobody --regid=nogroup --clear-groups id -un") == "nobody\n"
    assert pair.server.run(["no-such-program"]).status == 127
    assert pair.server.run("kill -9 $$").status == 137


def test_provenance(pair):
    facts = pair.provenance()
    assert facts.kernel_release == f"{facts.source_version}-vanilla"
    assert facts.accelerator == pair.accelerator()
    assert "spectre_v2" in facts.mitigations


def test_a_report_fails_one_check_only(pair):
    pair.check_kernel_log()
    pair.client.run("echo 'BUG: planted' >/dev/kmsg", check=True)
    with pytest.raises(GuestError, match="client's kernel reported: BUG: planted"):
        pair.check_kernel_log()
    pair.check_kernel_log()
