# SPDX-License-Identifier: GPL-2.0-only
"""x86-64 page tables, reduced to how each address looks.

A view is a tree with 512 branches at each level. A stretch that looks the same throughout is a
leaf, and equal subtrees are one object. So petabytes of shared tables cost no more than they do in
the guest, and two views are equal exactly if they are the same object.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from adelie.core.errors import GuestError
from adelie.testbed.interface import FrozenMemory

PAGE = 4096
ENTRIES = 512

_PRESENT, _LARGE, _GLOBAL, _NO_EXECUTE = 1, 1 << 7, 1 << 8, 1 << 63
_FRAME = (1 << 52) - PAGE
_FIVE_LEVELS = 1 << 12  # In CR4
_USER_TABLE = 1 << 12  # In CR3, with PTI


class Look(NamedTuple):
    present: bool
    size: int = 0
    """What the entry covers at which the walk ends, whether or not that one is present."""
    executable: bool = False
    is_global: bool = False


OUTSIDE = Look(present=False, size=-1)
"""An address that is not part of the view."""


class Branch:
    def __init__(self, children: tuple["View", ...]) -> None:
        self.children = children


View: TypeAlias = Look | Branch

_branches: WeakValueDictionary[tuple[View, ...], Branch] = WeakValueDictionary()


def branch(views: Iterable[View]) -> View:
    children = tuple(views)
    if isinstance(children[0], Look) and children.count(children[0]) == ENTRIES:
        return children[0]
    return _branches.setdefault(children, Branch(children))


class Sight(IntEnum):
    """What an observer can tell. Each includes those before it."""

    NOTHING = 0
    PRESENCE = 1
    PAGE_SIZE = 2
    EXECUTABILITY = 3

    def of(self, look: Look) -> Look:
        if look == OUTSIDE:
            return look
        return Look(
            look.present or self is Sight.NOTHING,
            look.size * (self >= Sight.PAGE_SIZE),
            look.executable and self >= Sight.EXECUTABILITY,
        )


def project(view: View, change: Callable[[Look], Look]) -> View:
    done: dict[View, View] = {}

    def visit(node: View) -> View:
        if node not in done:
            done[node] = (
                change(node) if isinstance(node, Look) else branch(map(visit, node.children))
            )
        return done[node]

    return visit(view)


def looks(view: View) -> set[Look]:
    """Each way that an address in the view looks."""
    found: set[Look] = set()

    def note(look: Look) -> Look:
        found.add(look)
        return look

    project(view, note)
    return found - {OUTSIDE}


class PageTables:
    """Those of a stopped guest. `user` selects the ones that PTI gives user mode."""

    def __init__(self, memory: FrozenMemory, user: bool = False, pti: bool = False) -> None:
        self._memory = memory
        self._top = memory.cr3 & _FRAME & ~(_USER_TABLE * pti) | _USER_TABLE * user
        self.five_levels = bool(memory.cr4 & _FIVE_LEVELS)
        self.span = PAGE * ENTRIES ** (5 if self.five_levels else 4)
        """The size of the address space. A view's addresses are taken modulo this."""
        self._tables: dict[int, tuple[int, ...]] = {}
        self._views: dict[tuple[int, int, bool], View] = {}

    def _table(self, entry: int) -> tuple[int, ...]:
        frame = entry & _FRAME
        if frame not in self._tables:
            self._tables[frame] = struct.unpack(f"<{ENTRIES}Q", self._memory.read(frame, PAGE))
        return self._tables[frame]

    @staticmethod
    def _leads_to_table(entry: int, span: int) -> bool:
        return span > PAGE and entry & (_PRESENT | _LARGE) == _PRESENT

    def _whole(self, entry: int, span: int, executable: bool) -> View:
        if not entry & _PRESENT:
            return Look(present=False, size=span)
        executable = executable and not entry & _NO_EXECUTE
        if not self._leads_to_table(entry, span):
            return Look(True, span, executable, bool(entry & _GLOBAL))
        key = entry & _FRAME, span, executable
        if key not in self._views:
            table = self._table(entry)
            if span == PAGE * ENTRIES:  # Which page a PTE maps does not show.
                table = tuple(each & ~_FRAME for each in table)
            below = {each: self._whole(each, span // ENTRIES, executable) for each in set(table)}
            self._views[key] = branch(below[each] for each in table)
        return self._views[key]

    def _part(self, entry: int | Look, span: int, executable: bool, start: int, end: int) -> View:
        """`start` and `end` count from the entry's first address."""
        if end <= 0 or start >= span:
            return OUTSIDE
        if start <= 0 and end >= span:
            return entry if isinstance(entry, Look) else self._whole(entry, span, executable)
        entries: Sequence[int | Look]
        if isinstance(entry, Look):
            entries = [entry] * ENTRIES
        elif self._leads_to_table(entry, span):
            entries, executable = self._table(entry), executable and not entry & _NO_EXECUTE
        else:
            look = self._whole(entry, span, executable)
            assert isinstance(look, Look)
            entries = [look] * ENTRIES
        step = span // ENTRIES
        return branch(
            self._part(entries[index], step, executable, start - index * step, end - index * step)
            for index in range(ENTRIES)
        )

    def view(self, start: int, end: int) -> View:
        """Of the whole address space, with all but these pages `OUTSIDE`."""
        first = start % self.span
        return self._part(self._top | _PRESENT, self.span, True, first, first + end - start)

    def read_word(self, address: int) -> int:
        entry, span = self._top | _PRESENT, self.span
        while self._leads_to_table(entry, span):
            span //= ENTRIES
            entry = self._table(entry)[address // span % ENTRIES]
        if not entry & _PRESENT:
            raise GuestError(
                f"The guest's kernel has nothing at {address:#x}, where its System.map has data.",
                "Build the kernel again with `adelie build`.",
            )
        physical = (entry & _FRAME) // span * span + address % span
        return int.from_bytes(self._memory.read(physical, 8), "little")
