# SPDX-License-Identifier: GPL-2.0-only
"""`adelie exec` and `adelie shell`: one boot of the server, joined to our standard streams."""

import os
import re
import select
import signal
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from adelie.core.errors import AdelieError, GuestError
from adelie.core.progress import note
from adelie.settings import Settings
from adelie.testbed import console
from adelie.testbed.agent_guest import check_copyable
from adelie.testbed.guest import QemuGuest
from adelie.testbed.interface import Command
from adelie.testbed.qemu import BootRequest, QemuTestbed

_STDIN, _STDOUT, _STDERR = range(3)


@dataclass(frozen=True)
class Session:
    boot: BootRequest
    copy: Sequence[Path]
    timeout: float | None
    expect: Sequence[str]
    dry_run: bool = False


def as_command(words: Sequence[str]) -> Command:
    """One word with a space or shell syntax in it is a shell line. The rest stays as typed."""
    if len(words) == 1 and re.search(r"""[\s|&;<>()$`\\"'*?\[~]""", words[0]):
        return words[0]
    return words


def _write(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])  # Whoever shares it may have made it non-blocking.
        data = data[os.write(descriptor, data) :]


def _read(size: int) -> bytes:
    select.select([_STDIN], [], [])
    return os.read(_STDIN, size)


@contextmanager
def _server(settings: Settings, session: Session) -> Iterator[QemuGuest]:
    """The booted server, with the files copied. Its kernel's log is judged on the way out."""
    console.compile_expectations(session.expect)
    names = [check_copyable(path) for path in session.copy]
    if twice := [name for name in names if names.count(name) > 1]:
        raise AdelieError(
            f"Two of the paths to copy are called {twice[0]}, and would overwrite each other.",
            "Rename one, or copy the folders that hold them.",
        )
    with QemuTestbed(settings) as testbed:
        testbed.start(session.boot)
        if testbed.remark:
            note(testbed.remark)
        server = testbed.server
        for path in session.copy:
            server.put(path)
        try:
            yield server
        except GuestError:
            if not server.gone:
                raise
        server.check_kernel_log(session.expect)


def _print_line(settings: Settings, session: Session) -> int:
    print(QemuTestbed(settings).shell_line(session.boot))
    return 0


def run_command(settings: Settings, session: Session, words: Sequence[str]) -> int:
    """Run a command in a fresh server, and return its status."""
    if not session.expect:
        # The run has failed by then, and an oops often leaves the command waiting for ever.
        append = f"oops=panic {session.boot.append}".strip()
        session = replace(session, boot=replace(session.boot, append=append))
    if session.dry_run:
        return _print_line(settings, session)
    with _server(settings, session) as server:
        return server.stream(
            as_command(words),
            partial(_write, _STDOUT),
            partial(_write, _STDERR),
            timeout=session.timeout,
            stdin=None if os.isatty(_STDIN) else _read,
        )
    return 0  # The command never finished: the kernel panicked, as expected.


@contextmanager
def _raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, saved)


def run_shell(settings: Settings, session: Session) -> int:
    """An interactive shell in a fresh server. With no terminal, it reads a script instead."""
    if not os.isatty(_STDIN):
        return run_command(settings, session, ["bash"])
    if session.dry_run:
        return _print_line(settings, session)
    with _server(settings, session) as server:
        note(
            f"This is the server, on the {session.boot.kernel} kernel. Ctrl-D ends and discards it."
        )
        job = server.start(["env", "TERM=xterm", "bash", "--login"], terminal=True)

        def resize(*_: object) -> None:
            job.resize(*termios.tcgetwinsize(_STDIN))

        resize()
        signal.signal(signal.SIGWINCH, resize)
        with _raw_terminal():
            job.feed(_read)
            show = partial(_write, _STDOUT)
            return server.wait(job, show, show, session.timeout)
    return 0  # An expected panic, as above.
