# SPDX-License-Identifier: GPL-2.0-only
"""Host programs that do not outlive us, and work that runs side by side."""

import os
import shutil
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from adelie.core.errors import AdelieError

Arguments = Sequence[str | Path]

_EXCERPT_LINES = 40
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class CancelledError(Exception):
    """Work that ran beside this failed, or the user interrupted it."""


_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)
_bequeathed: ContextVar[tuple[int, ...]] = ContextVar("bequeathed", default=())


def cores() -> int:
    return len(os.sched_getaffinity(0))


def which(program: str) -> str:
    """One of the host's own. adelie.tools has those that build and boot."""
    if found := shutil.which(program):
        return found
    raise AdelieError(
        f"The program {program} is not installed.",
        "Install it. `adelie doctor` names the packages that this host needs.",
    )


def output(program: str, *arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
    """What a quick, harmless query prints. Empty if it fails."""
    done = subprocess.run(
        [which(program), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={**(os.environ if env is None else env), "LC_ALL": "C"},
        errors="replace",
        check=False,
    )
    return done.stdout.strip() if done.returncode == 0 else ""


def tied_to_thread(command: Arguments, death_signal: str) -> list[str]:
    """`command`, wrapped so that it gets a signal when the thread that starts it ends.

    The kernel sends the signal, so this works even if we are killed with SIGKILL.
    """
    program, *arguments = map(str, command)
    return [which("setpriv"), "--pdeathsig", death_signal, "--", which(program), *arguments]


@contextmanager
def bequeath(descriptor: int) -> Iterator[None]:
    """Let the programs that `run` starts inherit a lock.

    If we are killed, the lock then lasts until the last compiler has stopped writing.
    """
    token = _bequeathed.set((*_bequeathed.get(), descriptor))
    try:
        yield
    finally:
        _bequeathed.reset(token)


def pause(seconds: float) -> None:
    """Sleep, unless this work is cancelled."""
    if (_cancelled.get() or threading.Event()).wait(seconds):
        raise CancelledError


def run(
    command: Arguments,
    *,
    failure: str,
    next_step: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], str | None] = lambda line: line,
) -> None:
    """Run a program to its end, or raise AdelieError with the last lines that it printed.

    `on_line` sees each line, and returns it as an error should quote it, or None to leave it out.
    """
    tail: deque[str] = deque(maxlen=_EXCERPT_LINES)
    child = subprocess.Popen(
        tied_to_thread(command, "TERM"),
        cwd=cwd,
        env={**(os.environ if env is None else env), "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        pass_fds=_bequeathed.get(),
        start_new_session=True,
    )

    def read() -> None:
        assert child.stdout
        with child.stdout:
            tail.extend(filter(None, (on_line(line.rstrip()) for line in child.stdout)))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while reader.is_alive():
            reader.join(0.1)
            pause(0)
    except BaseException:
        # Not SIGKILL: make has to delete the files that it was in the middle of.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)
        raise
    finally:
        child.wait()

    if child.returncode != 0:
        excerpt = "\n".join(tail)
        if "No space left on device" in excerpt:
            next_step = "Free some disk space, or set ADELIE_CACHE to a folder on a larger disk."
        raise AdelieError(failure, next_step, excerpt=excerpt)


def side_by_side(jobs: Sequence[Callable[[], object]]) -> None:
    """Run each job in a thread. The first failure, or an interrupt, cancels the others."""
    cancelled = threading.Event()
    with ThreadPoolExecutor(len(jobs), initializer=_cancelled.set, initargs=(cancelled,)) as pool:
        try:
            finished, _ = wait([pool.submit(job) for job in jobs], return_when=FIRST_EXCEPTION)
            for job in finished:
                job.result()
        finally:
            cancelled.set()


def in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[_Result]:
    """The results in order. A failure or an interrupt cancels the rest."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=_cancelled.set, initargs=(cancelled,))
    try:
        for result in pool.map(work, items):
            pause(0)
            yield result
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
