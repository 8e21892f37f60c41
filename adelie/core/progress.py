# SPDX-License-Identifier: GPL-2.0-only
"""Progress on standard error: bars on a terminal, periodic lines anywhere else.

Tasks may nest, and may run in several threads at once.
"""

import threading
import time
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_QUIET_SECONDS = 2.0  # Work that ends sooner is never shown.
_LINE_SECONDS = 30.0
_TICK_SECONDS = 0.25
_TELLING_SHARE = 0.1  # The first steps say little of the pace: a kernel's are its slowest.

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TextColumn("{task.fields[status]}", markup=False),
    console=_console,
    transient=True,
    redirect_stdout=False,
)
_bars_lock = threading.Lock()


def note(message: str) -> None:
    """Print one line for the user, above any bars."""
    _console.print(message)


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def format_duration(seconds: float) -> str:
    """Such as '42 s', '3 min 05 s' or '1 h 10 min'."""
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {whole_seconds:02} s" if minutes else f"{whole_seconds} s"


class Task:
    """A piece of work of `total` steps, or of about `seconds` when steps cannot be counted."""

    def __init__(self, title: str, total: float | None, seconds: float | None) -> None:
        self.title = title
        self.total = total
        self.seconds = seconds
        self.detail = ""
        self._start = time.monotonic()
        self._marks = [(0.0, 0.0)]
        """After each advance, the steps done and the time."""

    def advance(self, steps: float = 1) -> None:
        self._marks.append((self.done + steps, self.elapsed))

    @property
    def done(self) -> float:
        return self._marks[-1][0]

    def describe(self, detail: str) -> None:
        """Say what the task is doing now."""
        self.detail = detail

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def fraction(self) -> float | None:
        """How much is done. None when that is unknown, or the estimate has been overrun."""
        elapsed, (done, now) = self.elapsed, self._marks[-1]
        if not (self.total and _TELLING_SHARE <= done / self.total <= 1):
            return elapsed / self.seconds if self.seconds and 0 < elapsed < self.seconds else None
        # At the pace of the later half of the steps, which leaves a slow start out.
        before, then = self._marks[bisect(self._marks, done / 2, key=lambda mark: mark[0]) - 1]
        end = now + (self.total - done) * (now - then) / (done - before)
        return elapsed / end if elapsed < end else done / self.total

    def status(self) -> str:
        parts = [f"{format_duration(self.elapsed)} so far"]
        if fraction := self.fraction():
            left = self.elapsed * (1 - fraction) / fraction
            parts = [f"{fraction:.0%}", *parts, f"about {format_duration(left)} left"]
        return ", ".join(parts) + (f" ({self.detail})" if self.detail else "")


def _show_lines(work: Task, finished: threading.Event) -> None:
    note(f"{work.title} ...")
    while not finished.wait(_LINE_SECONDS):
        note(f"{work.title}: {work.status()}")


def _show_bar(work: Task, finished: threading.Event) -> None:
    with _bars_lock:
        bar = _bars.add_task(work.title, total=1, status="")
        _bars.start()
    while not finished.wait(_TICK_SECONDS):
        _bars.update(bar, completed=work.fraction(), status=work.status())
    with _bars_lock:
        _bars.remove_task(bar)
        if not _bars.tasks:
            _bars.stop()


@contextmanager
def task(title: str, total: float | None = None, *, seconds: float | None = None) -> Iterator[Task]:
    """Show the progress of the enclosed work, with an estimate of the time left."""
    work = Task(title, total, seconds)
    finished = threading.Event()

    def show() -> None:
        if not finished.wait(_QUIET_SECONDS):
            (_show_bar if _console.is_terminal else _show_lines)(work, finished)

    display = threading.Thread(target=show, daemon=True)
    display.start()
    try:
        yield work
    finally:
        finished.set()
        display.join()
    if work.elapsed >= _QUIET_SECONDS:
        note(f"{title}: done in {format_duration(work.elapsed)}")
