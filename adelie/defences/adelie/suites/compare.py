# SPDX-License-Identifier: GPL-2.0-only
"""Run a suite on both kernels, and find the tests in which they differ."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from adelie.defences.adelie.suites.side import TIMEOUT
from adelie.defences.adelie.suites.suite import FAIL, PASS, SKIP

ATTEMPTS = 3
_PATIENCE = 4  # An emulator is much slower while modules move.

Outcomes = Callable[[Sequence[str], int, int], Iterable[str]]
"""Of each of these tests, for the number of an attempt and a time limit."""


@dataclass
class Test:
    name: str
    vanilla: list[str] = field(default_factory=list)
    moving: list[str] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        """Something happened with moving modules that never did on vanilla."""
        return not set(self.moving) <= set(self.vanilla)

    @property
    def kind(self) -> str:
        if not self.moving:
            return SKIP if self.vanilla[0].startswith(SKIP) else TIMEOUT
        if self.differs:
            return "differ"
        if len(set(self.vanilla)) > 1:
            return "unsteady"
        return PASS if self.moving[0].startswith(PASS) else FAIL


def compare(names: Sequence[str], vanilla: Outcomes, moving: Outcomes, seconds: int) -> list[Test]:
    """What vanilla skips, or takes too long for, is left at that. A difference is tried again."""
    tests = {name: Test(name) for name in names}
    for attempt in range(ATTEMPTS):
        limit = _PATIENCE * seconds if attempt else seconds
        for name, outcome in zip(names, vanilla(names, attempt, limit), strict=True):
            tests[name].vanilla.append(outcome)
        names = [name for name in names if not tests[name].vanilla[0].startswith((SKIP, TIMEOUT))]
        for name, outcome in zip(names, moving(names, attempt, _PATIENCE * seconds), strict=True):
            tests[name].moving.append(outcome)
        names = [name for name in names if tests[name].differs]
    return list(tests.values())
