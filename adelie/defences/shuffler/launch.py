# SPDX-License-Identifier: GPL-2.0-only
"""`adelie shuffle`: become the launcher, with all that this process inherited."""

import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from adelie.core.paths import cache_dir
from adelie.defences.shuffler.build import build_shuffler

DEFAULT_PERIOD_MS = 50
MAX_PERIOD_MS = 3_600_000
EXIT_REFUSED = 126  # These two are the shell's.
EXIT_NOT_FOUND = 127


@dataclass(frozen=True)
class Shuffling:
    period_ms: int = DEFAULT_PERIOD_MS
    stats: bool = False
    backtrace: bool = False
    libraries: Sequence[Path] = ()
    unencrypted: bool = False
    log: Path | None = None

    def prefix(self, *more: str) -> list[str]:
        """What goes before a command; see shuffler/src/options.rs."""
        flags = {"stats": self.stats, "backtrace": self.backtrace, "unencrypted": self.unencrypted}
        return [
            str(build_shuffler()),
            f"--cache={cache_dir() / 'shuffle-plans'}",
            f"--period={self.period_ms}",
            *(f"--{name}" for name, wanted in flags.items() if wanted),
            *([f"--log={self.log}"] if self.log else []),
            *(f"--with={library}" for library in self.libraries),
            *more,
            "--",
        ]


def _inherited_environment() -> dict[bytes, bytes]:
    """Python may have added a locale to os.environ."""
    entries = (
        entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    return {name: value for name, equals, value in entries if name and equals}


def run_shuffled(shuffling: Shuffling, command: Sequence[str], *more: str) -> NoReturn:
    words = [*shuffling.prefix(*more), *command]
    environment = _inherited_environment()
    # Python ignores these two as it starts, and keeps no record of how they were.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    for descriptor, stream in enumerate([sys.__stdin__, sys.__stdout__, sys.__stderr__]):
        if stream is None:
            os.close(descriptor)  # main() opened it.
    os.execve(words[0], words, environment)
