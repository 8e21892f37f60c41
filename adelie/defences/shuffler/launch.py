# SPDX-License-Identifier: GPL-2.0-only
"""`adelie shuffle`: become the launcher, with all that this process inherited."""

import os
import shutil
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir
from adelie.core.progress import note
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

    def prefix(self, file: str | Path, check: bool = False) -> list[str]:
        """What goes before a program's argv; see shuffler/src/main.rs."""
        flags = "s" * self.stats + "b" * self.backtrace + "u" * self.unencrypted
        return [
            str(build_shuffler()),
            "check" if check else "first",
            str(cache_dir() / "shuffle-plans"),
            str(self.period_ms),
            flags,
            str(self.log.absolute()) if self.log else "",
            *(str(library.absolute()) for library in self.libraries),
            "--",
            str(file),
        ]


def _find(name: str) -> str:
    if found := shutil.which(name):
        return found
    if shutil.which(name, os.F_OK) or (os.sep in name and Path(name).exists()):
        note(f"adelie: {AdelieError(f'{name} is not executable.', 'Name a program.')}")
        sys.exit(EXIT_REFUSED)
    next_step = "Check its name. For one in this folder, put ./ in front."
    note(f"adelie: {AdelieError(f'There is no program {name!r}.', next_step)}")
    sys.exit(EXIT_NOT_FOUND)


def _create(log: Path) -> None:
    try:
        log.open("ab").close()
    except OSError as error:
        cause = f"Cannot write to the log {log}: {error.strerror}."
        note(f"adelie: {AdelieError(cause, 'Give --log a file that you can write to.')}")
        sys.exit(EXIT_REFUSED)


def _inherited_environment() -> dict[bytes, bytes]:
    """Python may have added a locale to os.environ."""
    entries = (
        entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    return {name: value for name, equals, value in entries if name and equals}


def run_shuffled(shuffling: Shuffling, command: Sequence[str], check: bool) -> NoReturn:
    words = [*shuffling.prefix(_find(command[0]), check), *command]
    if shuffling.log:
        _create(shuffling.log)
    environment = _inherited_environment()
    # Python ignores these two as it starts, and keeps no record of how they were.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    for descriptor, stream in enumerate([sys.__stdin__, sys.__stdout__, sys.__stderr__]):
        if stream is None:
            os.close(descriptor)  # main() opened it.
    os.execve(words[0], words, environment)
