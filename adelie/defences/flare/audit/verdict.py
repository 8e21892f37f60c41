# SPDX-License-Identifier: GPL-2.0-only
"""Judge a range by all that its views have revealed, over stops and boots."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import takewhile

from adelie.defences.flare.audit.ranges import Range
from adelie.defences.flare.audit.tables import Sight, View, looks, project


class Verdict(StrEnum):
    HIDDEN = "hidden"
    NARROWED = "narrowed"
    """Executability leaves one place in each repeat of a pattern, and nothing else shows."""
    EXPOSED = "exposed"


@dataclass
class Finding:
    """What one range has revealed so far."""

    where: Range
    """In the latest boot."""
    fewest: dict[Sight, int] = field(default_factory=dict)
    """Layouts, for the thing that has the fewest."""
    views: dict[Sight, set[View]] = field(default_factory=dict)
    found: dict[str, tuple[int, Sight]] = field(default_factory=dict)
    """In the latest boot: each thing that has one place left, and the least sight that takes."""
    _at_boot: View | None = None
    _changed_in_a_boot: bool = False

    def _shows(self, sight: Sight) -> bool:
        first, *others = self.views[sight]
        may_be_uneven = self.where.zoned and sight is Sight.EXECUTABILITY
        uneven = len(looks(first)) > 1 and not may_be_uneven
        return bool(others) or uneven or self.fewest[sight] == 1

    @property
    def hidden_from(self) -> Sight:
        """The most sight that tells nothing."""
        return max(takewhile(lambda sight: not self._shows(sight), Sight), default=Sight.NOTHING)

    @property
    def verdict(self) -> Verdict:
        if self.hidden_from is Sight.EXECUTABILITY:
            return Verdict.HIDDEN
        if self.where.repeat and self.hidden_from is Sight.PAGE_SIZE:
            repeats = self.fewest[Sight.NOTHING] // self.where.repeat
            if self.fewest[Sight.EXECUTABILITY] >= max(repeats, 2) and not self._changed_in_a_boot:
                return Verdict.NARROWED
        return Verdict.EXPOSED

    def add_boot(
        self, where: Range, view: View, counts: Iterable[tuple[Sight, dict[str, int]]]
    ) -> None:
        self.where, self.found = where, {}
        self._at_boot = project(view, Sight.EXECUTABILITY.of)
        self.add_view(view)
        for sight, layouts in counts:
            least = min(layouts.values())
            self.fewest[sight] = min(least, self.fewest.get(sight, least))
            for name in (name for name, count in layouts.items() if count == 1):
                self.found.setdefault(name, (where.targets[name].base, sight))

    def add_view(self, view: View) -> None:
        seen = {sight: project(view, sight.of) for sight in Sight}
        for sight, each in seen.items():
            self.views.setdefault(sight, set()).add(each)
        self._changed_in_a_boot |= seen[Sight.EXECUTABILITY] != self._at_boot
