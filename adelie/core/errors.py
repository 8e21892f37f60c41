# SPDX-License-Identifier: GPL-2.0-only
"""Failures that are reported to the user as a message, not as a traceback."""


class AdelieError(Exception):
    """What went wrong, what to do about it, and optionally the log lines that show it."""

    def __init__(self, cause: str, next_step: str, *, excerpt: str = "") -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step
        self.excerpt = excerpt.strip("\n")

    def __str__(self) -> str:
        quoted = [f"  | {line}" for line in self.excerpt.splitlines()]
        return "\n".join([self.cause, *quoted, f"Next: {self.next_step}"])


class GuestError(AdelieError):
    """A guest's kernel warned, oopsed, hung or died, or a command ran out of time."""


class CommandError(AdelieError):
    """A command in a guest had to succeed, and did not. The guest is still usable."""
