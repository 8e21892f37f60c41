# SPDX-License-Identifier: GPL-2.0-only
"""A machine that runs our agent, and whose kernel log arrives in a file."""

import itertools
import os
import tarfile
import tempfile
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from adelie.core import cache
from adelie.core.errors import AdelieError, CommandError, GuestError
from adelie.testbed import console
from adelie.testbed.agent import Agent, Job, LostError
from adelie.testbed.interface import WORK_DIR, Command, Guest, Sink
from adelie.testbed.protocol import Frame, Kind

BOOT_SECONDS = 120
MAX_COPY_BYTES = 2 * cache.GIB

_COPY_SECONDS = 900
_TAIL_LINES = 30
_REPORT_LINES = 120


class AgentGuest(Guest):
    agent: Agent
    _console: Path

    def __init__(self, name: str) -> None:
        """Start it. Call `wait_until_ready` next, and `stop` in any case."""
        self.name = name
        self._judged = 0  # Bytes of the console that earlier checks have dealt with.
        self._checkpoints = itertools.count(1)
        self._death: tuple[LostError, bytes] | None = None
        with ExitStack() as stack:
            self._start(stack)
            self._resources = stack.pop_all()

    @abstractmethod
    def _start(self, stack: ExitStack) -> None:
        """Set `agent` and `_console`. `stop` unwinds the stack."""

    @abstractmethod
    def _obituary(self, lost: LostError) -> GuestError:
        """Set `_death` if it is not set yet, and explain it."""

    def stop(self) -> None:
        self._resources.close()

    def wait_until_ready(self, seconds: float = BOOT_SECONDS) -> None:
        try:
            self.agent.wait_until_ready(seconds)
        except LostError as lost:
            raise self._obituary(lost) from None

    def start(self, command: Command, *, terminal: bool = False) -> Job:
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        return self.agent.start(argv, terminal=terminal)

    def wait(self, job: Job, stdout: Sink, stderr: Sink, timeout: float | None) -> int:
        try:
            return job.wait(stdout, stderr, timeout)
        except LostError as lost:
            raise self._obituary(lost) from None
        except TimeoutError:
            raise GuestError(
                f"A command on the {self.name} did not finish within {timeout:g} s. The console:",
                "If the command is only slow, allow it more time (--timeout).",
                excerpt=self._excerpt(self._console.read_bytes()),
            ) from None

    def stream(
        self,
        command: Command,
        stdout: Sink,
        stderr: Sink,
        *,
        timeout: float | None,
        stdin: Callable[[int], bytes] | None = None,
    ) -> int:
        job = self.start(command)
        if stdin:
            job.feed(stdin)
        else:
            job.close_input()
        return self.wait(job, stdout, stderr, timeout)

    def put(self, source: Path, folder: str = WORK_DIR) -> str:
        name = check_copyable(source)
        with cache.scratch() as work, tempfile.TemporaryFile(dir=work) as archive:
            with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
                tar.add(source, name)
            archive.seek(0)
            script = 'mkdir -p -- "$1" && cd -- "$1" && exec tar -xm --no-same-owner'
            command = ["sh", "-c", script, "sh", folder]
            self._copy(command, f"{source} to", lambda _: None, archive.read)
        return str(PurePosixPath(WORK_DIR, folder, name))

    def get(self, source: str, destination: Path) -> None:
        partial = destination.with_name(f".{destination.name}.partial")
        try:
            with partial.open("wb") as file:
                self._copy(["cat", "--", source], f"{source} from", file.write, None)
            partial.replace(destination)
        finally:
            partial.unlink(missing_ok=True)

    def _copy(
        self, command: Command, what: str, stdout: Sink, stdin: Callable[[int], bytes] | None
    ) -> None:
        errors = bytearray()
        if self.stream(command, stdout, errors.extend, timeout=_COPY_SECONDS, stdin=stdin) != 0:
            raise CommandError(
                f"Cannot copy {what} the {self.name}.",
                "Check the path, and that the guest's disk has room.",
                excerpt=errors.decode(errors="replace"),
            )

    def take_log(self) -> list[str]:
        """The console's lines since the last call, up to this moment or to the guest's death."""
        marker = f"{console.MARKER} {next(self._checkpoints)}."
        self.agent.send(Frame(Kind.LOG, payload=f"{marker}\n".encode()))
        deadline = time.monotonic() + self.agent.hang_seconds
        while not self._death:
            with self._console.open("rb") as file:
                file.seek(self._judged)
                news, found, _ = file.read().partition(marker.encode())
            if found:
                self._judged += len(news + found)
                return console.clean_lines(news + found)
            if self.agent.lost:
                self._obituary(self.agent.lost)
            elif time.monotonic() > deadline:
                self._obituary(LostError("stopped printing to its console", hung=True))
            time.sleep(0.01)
        news, self._judged = self._death[1][self._judged :], len(self._death[1])
        return console.clean_lines(news)

    def check_kernel_log(self, expect: Sequence[str] = ()) -> None:
        """See Testbed.check_kernel_log. Only an expected panic excuses a guest that is gone."""
        lines = self.take_log()
        verdict = console.judge(lines, expect)
        if self._death and (self._death[0].hung or not verdict.expected_panic):
            raise self._obituary(self._death[0])
        if verdict.unexpected:
            first, more = verdict.unexpected[0], len(verdict.unexpected) - 1
            raise GuestError(
                f"The {self.name}'s kernel reported: {first.headline}"
                + (f" (and {more} more)" if more else ""),
                "Fix the cause. If the report is intended, name it with --expect.",
                excerpt="\n".join(first.lines[:_REPORT_LINES]),
            )
        if verdict.missing:
            raise GuestError(
                f"The {self.name}'s kernel did not log the expected '{verdict.missing[0]}'.",
                "Compare the expression with the end of the console, above.",
                excerpt="\n".join(lines[-_TAIL_LINES:]),
            )

    @property
    def gone(self) -> bool:
        return self._death is not None

    def _explain_death(self, lost: LostError, log: bytes) -> GuestError:
        fatal = [
            report for report in console.find_reports(console.clean_lines(log)) if report.fatal
        ]
        how = f"panicked ({fatal[0].headline})" if fatal and not lost.hung else str(lost)
        return GuestError(
            f"The {self.name} {how}. Its console:",
            "Start from the first report above. docs/troubleshooting.md lists the usual causes.",
            excerpt=self._excerpt(log),
        )

    @staticmethod
    def _excerpt(log: bytes) -> str:
        """The first report, which is usually the cause, and then the last report or lines."""
        lines = console.clean_lines(log)
        reports = console.find_reports(lines)
        if not reports:
            return "\n".join(lines[-_TAIL_LINES:]) or "(nothing)"
        start = lines.index(reports[0].lines[0])
        shown = lines[max(start - 5, 0) :]
        if len(shown) > 2 * _REPORT_LINES:
            shown[_REPORT_LINES:-_REPORT_LINES] = ["[...]"]
        return "\n".join(shown)


def check_copyable(source: Path) -> str:
    """The name that `source` gets in a guest. Raises if it cannot be copied there."""
    name = Path(os.path.normpath(source.absolute())).name
    if not name or not (source.is_file() or source.is_dir()):
        raise AdelieError(f"Cannot copy {source}: it is no file or folder.", "Check the path.")
    size = 0
    for path in source.rglob("*") if source.is_dir() else [source]:
        size += path.stat().st_size
        if size > MAX_COPY_BYTES:
            raise AdelieError(
                f"{source} is larger than the {MAX_COPY_BYTES // cache.GIB} GiB that fit a guest.",
                "Copy only the files that the command needs.",
            )
    return name
