# SPDX-License-Identifier: GPL-2.0-only
"""What code can do while it moves."""

import re

import pytest

from .server import PROBE, assert_features_work_while_moving, call_a_retired_address, eventually

pytestmark = [pytest.mark.vm, pytest.mark.alone]


def test_the_release_says_which_kernel_this_is(server):
    assert server.sh("uname -r").strip().endswith("-KASLR")


def test_what_drivers_do_works(server):
    assert_features_work_while_moving(server)


def test_a_key_can_be_flipped_while_another_cpu_runs_through_it(server):
    with server.moving(20):
        server.sh(f"echo 5000 > {PROBE}/flip")


def test_a_warning_has_a_symbolized_backtrace(server):
    server.sh("dmesg -C")
    with server.moving():
        server.sh(f"echo 1 > {PROBE}/warn")
    log = server.sh("dmesg -t")
    server.testbed.check_kernel_log(["a test warning"])

    assert re.search(r"WARNING: .*probe\.c:\d+ probe_warns\+0x\w+/0x\w+ \[adelie_probe\]", log)
    # A frame that the unwinder only guessed has a question mark, and does not match.
    frames = re.findall(r"^ (\w+)[\w.]*\+0x", log, re.MULTILINE)
    assert frames[:2] == ["warn_set", "adelie_trampoline"]
    assert frames[-1] == "entry_SYSCALL_64_after_hwframe"


def test_moves_use_up_no_page_tables(server):
    with server.moving(options="randomize_stack=0 dormancy=0"):
        before = server.stats()
        eventually(lambda: server.stats()["retired"] > before["retired"] + 2000)
    after = server.stats()
    assert after["mappings"] <= before["mappings"]
    # A module gets another generation, with its tables, when calls overlap.
    assert after["table_pages"] - before["table_pages"] < 50


def test_the_root_file_system_and_its_disk_can_move(server):
    server.sh("dd if=/dev/urandom of=/var/tmp/data bs=1M count=8 2>&1")
    checksum = server.sh("sha256sum < /var/tmp/data")
    with server.moving(names="nvme,nvme-core,ext4,jbd2"):
        server.sh("cp /var/tmp/data /var/tmp/copy && sync && echo 3 > /proc/sys/vm/drop_caches")
        assert server.sh("sha256sum < /var/tmp/copy") == checksum
    assert server.randmod("moves", "ext4") > 10


def test_home_text_faults_and_the_dead_call_is_released(server):
    old = server.where()
    server.guest.run(f"echo {server.home_of('probe_where'):#x} > {PROBE}/call_home")
    server.testbed.check_kernel_log(["tried to execute NX-protected page"])

    with server.moving():
        eventually(lambda: not server.is_mapped(old))


def test_a_retired_address_faults(server):
    call_a_retired_address(server)
    server.testbed.check_kernel_log(["supervisor instruction fetch|unable to handle page fault"])


def test_a_call_that_dies_gives_its_stack_back(server):
    with server.moving():
        server.guest.run(f"echo {server.home_of('probe_where'):#x} > {PROBE}/call_home")
        server.testbed.check_kernel_log([r"NX-protected page(.|\n)*<ADELIE>(.|\n)*\n vfs_write"])
    stats = server.stats()
    assert (stats["retired"], stats["stacks_mapped"]) == (stats["freed"], stats["stacks_unmapped"])
