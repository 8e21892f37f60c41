# SPDX-License-Identifier: GPL-2.0-only
"""Nothing that can be written decides where a call goes. rodata=off is the control."""

import re

import pytest
from iced_x86 import Decoder, Mnemonic, OpKind

from adelie.core.errors import GuestError
from adelie.defences.split.twins.image import load_image
from adelie.testbed import console

from .server import mapping_at
from .tampered import MARKER, TAMPER, TARGET, Tampered

pytestmark = pytest.mark.vm

KINDS = range(6)
DELTA = 1
VAULT_DELTAS = 8 * 8192
MOST_ONE_BY_ONE = 64
START = f"modprobe randmod module_names={TARGET} rand_period=60000"


def boot(testbed, append=""):
    server = Tampered(testbed, append=f"lpj=40000 nolapic_timer {append}", icount=True)
    server.sh(START)
    return server


@pytest.fixture(scope="module")
def booted(testbed):
    return boot(testbed)


def writable(server):
    """The address and the number of words of each structure."""
    sections = (".data", ".bss", ".data..percpu")
    found = {name: at for name, (section, *at) in server.variables.items() if section in sections}
    heap = dict.fromkeys(server.sh(f"cat {TAMPER}/heap").splitlines())
    found |= {f"heap:{n}": [int(x, 0) for x in line.split()] for n, line in enumerate(heap)}
    return {name: (at & -8, (at % 8 + size + 7) // 8) for name, (at, size) in found.items()}


def test_no_writable_word_has_a_target_a_stack_or_a_page(server):
    places = writable(server)
    assert {"adelie_pool", "adelie_stacks", "move.c:awake", "heap:0", "heap:1"} <= places.keys()
    assert [
        n for n, (at, words) in places.items() if not server.succeeds("search", at, str(words))
    ] == []
    _, vault, size = server.variables["adelie_vault"]
    assert not server.succeeds("search", vault, str(size // 8))


def test_the_vault_and_the_key_cannot_be_written_by_any_address(server):
    # The clock of a guest that counts leaps ahead, and the target would be dormant at once.
    server.sh("rmmod randmod")
    base, home = server.randmod("base", TARGET), server.home_text(TARGET)
    key = server.key_of(TARGET)
    assert not mapping_at(server.mappings(), key).executable
    for address in (server.address("adelie_vault"), key):
        assert not server.succeeds("rewrite", address)
        assert not server.succeeds("rewrite_page", address)
    data = server.number(f"/sys/module/{TARGET}/sections/.bss")
    assert server.succeeds("rewrite", data - home + base)
    assert server.succeeds("rewrite_page", data)


def test_the_trampolines_have_no_locked_instruction(testbed):
    image = load_image(testbed.built("kaslr").folder / "vmlinux")
    ours = [s for s in image.symbols if re.fullmatch(r"adelie_([a-z]+_)?trampoline", s.name)]
    assert len(ours) == 4
    for symbol in ours:
        piece = image.piece_at(symbol.start)
        code = bytes(piece.data[symbol.start - piece.start :][: symbol.size])
        for each in Decoder(64, code):
            exchanges = each.mnemonic == Mnemonic.XCHG and OpKind.MEMORY in (
                each.op0_kind,
                each.op1_kind,
            )
            assert not any([each.has_lock_prefix, exchanges, each.mnemonic == Mnemonic.MFENCE])


def log_of(server, script):
    """What the kernel logged, and whether it is still sound."""
    server.guest.take_log()
    try:
        sound = server.guest.run(f"set -e; {script}", timeout=20).status == 0
    except GuestError:
        sound = False
    lines = server.guest.take_log()
    return "\n".join(lines), sound and not console.find_reports(lines)


def overwrite(testbed, cases_of, moves, append=""):
    """Returns the cases that reached the marker, and how many ended in a crash or a hang."""
    server = boot(testbed, append)
    reached, crashes = [], 0
    for case in cases_of(writable(server)):
        name, first, words, kinds = case
        # A module has more records in the heap in one state than in another.
        places = writable(server) if name.startswith("heap") else {}
        at = places.get(name, places["heap:1"])[0] if places else server.address(name)
        script = "; ".join(
            f"echo {at + 8 * first:#x} {words} {kind} {moves:d} >{TAMPER}/overwrite"
            for kind in kinds
        )
        log, sound = log_of(server, script)
        reached += [case] * (MARKER in log)
        if not sound:
            crashes += 1
            server = boot(testbed, append)
    return reached, crashes


def test_the_marker_is_reached_where_the_vault_can_be_written(testbed):
    case = ("adelie_vault", VAULT_DELTAS // 8, 8192, [DELTA])
    assert overwrite(testbed, lambda places: [case], False, "rodata=off")[0] == [case]


def test_overwriting_each_structure_never_reaches_the_marker(testbed):
    def wholes(places):
        return [(name, 0, words, KINDS) for name, (_, words) in places.items()]

    assert overwrite(testbed, wholes, moves=False)[0] == []


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [KINDS[:2], KINDS[2:]], ids=["first-kinds", "other-kinds"])
def test_nor_does_it_while_the_module_moves_and_wakes(testbed, kinds):
    def cases(places):
        for name, (_, words) in places.items():
            apart = name.startswith("heap") or name == "adelie_pool"
            parts = [(i, 1) for i in range(min(words, MOST_ONE_BY_ONE))] if apart else [(0, words)]
            for first, count in parts:
                yield name, first, count, kinds

    reached, crashes = overwrite(testbed, cases, moves=True)
    print(f"{crashes} crashes")
    assert reached == []


@pytest.mark.parametrize("stacks", [0, 1])
def test_a_forged_frame_pointer_is_not_followed(testbed, stacks):
    server = Tampered(testbed, append="lpj=40000 nolapic_timer", icount=True)
    with server.moving(20, TARGET, f"randomize_stack={stacks}"):
        assert not server.succeeds("forge", "1")
        log = server.sh("dmesg")
        testbed.check_kernel_log(["invalid opcode"])
    assert "overwritten frame pointer" in log
    assert MARKER not in log
