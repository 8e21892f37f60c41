# SPDX-License-Identifier: GPL-2.0-only
"""Look at a booted guest's ranges, and count the layouts that a view leaves."""

from dataclasses import replace
from functools import cache

from adelie.build.kernel import Kernel
from adelie.defences.flare.audit.layouts import Search
from adelie.defences.flare.audit.ranges import find_ranges, read_facts, read_symbols
from adelie.defences.flare.audit.tables import PageTables, Sight, View, project
from adelie.testbed import Guest
from adelie.testbed.interface import FrozenMemory

_BLOCK = 128 << 10


def _in_blocks(memory: FrozenMemory) -> FrozenMemory:
    """For reads within a page. Small pages take 512 tables a gigabyte, most of them neighbours."""
    block = cache(lambda number: memory.read(number * _BLOCK, _BLOCK))

    def read(address: int, size: int) -> bytes:
        number, offset = divmod(address, _BLOCK)
        return block(number)[offset : offset + size]

    return replace(memory, read=read)


class Observer:
    """For one boot. Modules must be at rest when this is made, and for `layouts`."""

    def __init__(self, server: Guest, kernel: Kernel) -> None:
        self._server = server
        self.facts = read_facts(server)
        symbols = read_symbols(kernel.folder / "System.map")
        with server.frozen() as memory:
            tables = PageTables(memory, pti=self.facts.pti)
            self.ranges = {each.name: each for each in find_ranges(self.facts, symbols, tables)}
        self.span = tables.span

    def look(self) -> dict[str, View]:
        """Stop the guest for a view of each range."""
        with self._server.frozen() as frozen:
            memory = _in_blocks(frozen)
            tables = {user: PageTables(memory, user, self.facts.pti) for user in (False, True)}
            return {name: tables[r.user].view(*r.bounds) for name, r in self.ranges.items()}

    def layouts(self, name: str, view: View, sight: Sight) -> dict[str, int]:
        """For each thing in a range, the places that this much sight does not rule out."""
        search = Search(project(view, sight.of), self.span)
        targets = self.ranges[name].targets
        return {what: min(map(search.count, each.footprints)) for what, each in targets.items()}
