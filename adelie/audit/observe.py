# SPDX-License-Identifier: GPL-2.0-only
"""Look at a booted guest's ranges, and gather what they reveal over stops and boots."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from adelie.audit.layouts import Search
from adelie.audit.ranges import Range, find_ranges, read_facts, read_symbols
from adelie.audit.tables import PageTables, Sight, View, project
from adelie.build.kernel import Kernel
from adelie.testbed import Guest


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
        with self._server.frozen() as memory:
            tables = {user: PageTables(memory, user, self.facts.pti) for user in (False, True)}
            return {name: tables[r.user].view(*r.bounds) for name, r in self.ranges.items()}

    def layouts(self, name: str, view: View, sight: Sight) -> dict[str, int]:
        """For each thing in a range, the places that this much sight does not rule out."""
        search = Search(project(view, sight.of), self.span)
        targets = self.ranges[name].targets
        return {what: search.count(target.footprint) for what, target in targets.items()}


@dataclass
class Finding:
    """What one range has revealed so far."""

    hidden_from: Sight
    fewest: dict[Sight, int] = field(default_factory=dict)
    """Layouts, for the thing that has the fewest."""
    views: dict[Sight, set[View]] = field(default_factory=dict)
    found: dict[str, tuple[int, Sight]] = field(default_factory=dict)
    """In the latest boot: each thing that has one place left, and the least sight that takes."""

    @property
    def hidden(self) -> bool:
        return len(self.views[self.hidden_from]) == 1 and self.fewest[self.hidden_from] > 1

    def add_view(self, view: View) -> None:
        for sight in Sight:
            self.views.setdefault(sight, set()).add(project(view, sight.of))

    def add_layouts(self, where: Range, counts: Iterator[tuple[Sight, dict[str, int]]]) -> None:
        self.found = {}
        for sight, layouts in counts:
            least = min(layouts.values())
            self.fewest[sight] = min(least, self.fewest.get(sight, least))
            for name in (name for name, count in layouts.items() if count == 1):
                self.found.setdefault(name, (where.targets[name].base, sight))
