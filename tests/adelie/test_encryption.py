# SPDX-License-Identifier: GPL-2.0-only
"""Return addresses in a movable module. test_vanilla.py has the controls."""

import pytest

from .server import PROBE, eventually, mapping_at

pytestmark = pytest.mark.vm


def test_a_return_slot_holds_ciphertext_that_changes_with_each_move(server):
    first = server.table(f"{PROBE}/slot")
    assert server.table(f"{PROBE}/slot") == first

    with server.moving():
        lines = server.sh(f"for i in $(seq 40); do cat {PROBE}/slot; sleep 0.02; done").split()
    slots, addresses = ({int(word, 16) for word in lines[i::4]} for i in (1, 3))

    assert addresses == {first["address"]}
    assert len(slots) > 20
    # Such a word is not a canonical address, and each of its other bits takes both values.
    assert {slot >> 62 for slot in slots} == {0b01}
    assert [bit for bit in range(62) if len({slot >> bit & 1 for slot in slots}) == 1] == []


def test_the_key_is_read_only_and_goes_with_its_alias(server):
    key = server.key_of()
    mapping = mapping_at(server.mappings(), key)
    assert (mapping.writable, mapping.executable) == (False, False)
    with server.moving():
        eventually(lambda: not server.is_mapped(key))


def test_an_overwritten_return_slot_faults(server):
    with server.moving():
        assert server.table(f"{PROBE}/redirect") == {"reached_marker": 0}
        server.testbed.check_kernel_log(["general protection fault"])

    # The call that faulted cannot be unwound, and still keeps no mapping and no stack.
    stats = server.stats()
    assert (stats["retired"], stats["stacks_mapped"]) == (stats["freed"], stats["stacks_unmapped"])

    assert server.table(f"{PROBE}/redirect") == {"reached_marker": 0}
    server.testbed.check_kernel_log(["general protection fault"])
