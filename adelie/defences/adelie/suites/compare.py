# SPDX-License-Identifier: GPL-2.0-only
"""Run a suite on both kernels, and find the tests in which they differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from adelie.defences.adelie.suites.side import TIMEOUT
from adelie.defences.adelie.suites.suite import FAIL, PASS, SKIP

ATTEMPTS = 3
_PATIENCE = 4  # An emulator is much slower while modules move.

Outcome = Callable[[str, int, int], str]
"""Of a test, for the number of an attempt and its time limit."""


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


def compare(names: Sequence[str], vanilla: Outcome, moving: Outcome, seconds: int) -> list[Test]:
    """What vanilla skips, or takes too long for, is left at that. A difference is tried again."""
    tests = [Test(name, [vanilla(name, 0, seconds)]) for name in names]
    for test in tests:
        if not test.vanilla[0].startswith((SKIP, TIMEOUT)):
            test.moving.append(moving(test.name, 0, _PATIENCE * seconds))
    for attempt in range(1, ATTEMPTS):
        for test in [each for each in tests if each.differs]:
            test.vanilla.append(vanilla(test.name, attempt, _PATIENCE * seconds))
            test.moving.append(moving(test.name, attempt, _PATIENCE * seconds))
    return tests
