# SPDX-License-Identifier: GPL-2.0-only
"""The walker and the count of layouts, on page tables that are made here."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.core.errors import GuestError
from adelie.defences.flare.audit.layouts import GIB, Footprint, Search
from adelie.defences.flare.audit.tables import ENTRIES, PAGE, Look, PageTables, Sight, project
from adelie.testbed.interface import FrozenMemory

PRESENT, LARGE, NO_EXECUTE = 1, 1 << 7, 1 << 63
ENTRY = {"-": 0, "d": PRESENT | NO_EXECUTE, "x": PRESENT}
START = 0xFFFF_FFFF_C000_0000 - 20 * PAGE
"""Just short of a boundary between gigabytes."""


class Machine:
    """Four levels, with the top table at physical address 0."""

    def __init__(self):
        self.tables = [[0] * ENTRIES]

    def add_table(self, entries):
        self.tables.append(entries)
        return (len(self.tables) - 1) * PAGE | PRESENT

    def map(self, address, entry, level=0):
        table = self.tables[0]
        for above in range(3, level, -1):
            index = address // (PAGE * ENTRIES**above) % ENTRIES
            table[index] = table[index] or self.add_table([0] * ENTRIES)
            table = self.tables[table[index] // PAGE]
        table[address // (PAGE * ENTRIES**level) % ENTRIES] = entry

    def read(self, address, size):
        page = struct.pack(f"<{ENTRIES}Q", *self.tables[address // PAGE])
        return page[address % PAGE :][:size]

    def walk(self):
        return PageTables(FrozenMemory(cr3=0, cr4=0, read=self.read))

    def search(self, start, end, sight):
        tables = self.walk()
        return Search(project(tables.view(start, end), sight.of), tables.span)


@given(
    pages=st.text("-dx", min_size=40, max_size=40),
    own=st.sets(st.integers(0, 39), min_size=1, max_size=4),
    step=st.sampled_from([1, 2, 8]),
    sight=st.sampled_from(Sight),
)
def test_the_count_is_that_of_trying_every_place(pages, own, step, sight):
    machine = Machine()
    for number, kind in enumerate(pages):
        machine.map(START + number * PAGE, ENTRY[kind])
    confused = {Sight.NOTHING: "-d", Sight.EXECUTABILITY: ""}.get(sight, "d")
    seen = ["x" if kind in confused else kind for kind in pages]
    shifts = [s for s in range(-min(own), len(pages) - max(own)) if s % step == 0]
    expected = sum(all(seen[n + shift] == seen[n] for n in own) for shift in shifts)

    extents = [(START + n * PAGE, START + (n + 1) * PAGE) for n in own]
    search = machine.search(START, START + len(pages) * PAGE, sight)
    assert search.count(Footprint(extents, step * PAGE)) == expected


def test_shared_tables_count_for_every_address_that_they_cover():
    machine, entry, start = Machine(), ENTRY["d"], 0xFFFF_EC00 << 32
    for _ in range(3):
        entry = machine.add_table([entry] * ENTRIES)
    for slot in range(32):
        machine.map(start + slot * ENTRIES * GIB, entry, level=3)
    search = machine.search(start, start + 2**44, Sight.EXECUTABILITY)
    assert search.count(Footprint([(start, start + 3 * PAGE)])) == 2**32 - 2


@pytest.mark.parametrize(("sight", "layouts"), [(Sight.PRESENCE, 4), (Sight.PAGE_SIZE, 1)])
def test_a_large_page_stands_out_by_its_size_alone(sight, layouts):
    machine, start, large = Machine(), 0xFFFF_FFFF_8000_0000, ENTRIES * PAGE
    small = machine.add_table([PRESENT] * ENTRIES)
    for slot, entry in enumerate([small, PRESENT | LARGE, small, small]):
        machine.map(start + slot * large, entry, level=1)
    footprint = Footprint([(start + large, start + 2 * large)], large)
    assert machine.search(start, start + 4 * large, sight).count(footprint) == layouts


def test_no_execute_in_an_upper_table_holds_below_it():
    machine, start = Machine(), 0xFFFF_FFFF_8000_0000
    machine.map(start, machine.add_table([PRESENT] * ENTRIES) | NO_EXECUTE, level=1)
    (run,) = machine.search(start, start + PAGE, Sight.EXECUTABILITY).runs(start, start + PAGE)
    assert run.look == Look(present=True, size=PAGE, executable=False)


def test_a_word_is_read_through_the_tables():
    machine = Machine()
    machine.map(START, machine.add_table(list(range(ENTRIES))))
    assert machine.walk().read_word(START + 7 * 8) == 7
    with pytest.raises(GuestError, match="has nothing at"):
        machine.walk().read_word(START + PAGE)
