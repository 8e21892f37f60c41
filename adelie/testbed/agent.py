# SPDX-License-Identifier: GPL-2.0-only
"""The host's end of the channel to a guest's agent."""

import itertools
import os
import queue
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from adelie.core.errors import AdelieError
from adelie.testbed.interface import Sink
from adelie.testbed.protocol import MAX_PAYLOAD, Decoder, Frame, Kind, ProtocolError

HANG_SECONDS = 40
"""How long a guest may ignore pings. The kernel's own RCU stall report comes first, at 21."""

_PING_SECONDS = 5
_POLL_SECONDS = 0.1
_CHUNK = 256 << 10
_BACKLOG = 256  # Frames that may wait for a slow consumer before the guest has to wait too.


class LostError(Exception):
    """The guest is gone for good. The message completes the sentence 'The guest ...'."""

    def __init__(self, how: str, *, hung: bool = False) -> None:
        super().__init__(how)
        self.hung = hung


class Job:
    """A command that has been started in the guest."""

    def __init__(self, agent: "Agent", number: int) -> None:
        self._agent = agent
        self._number = number
        self._frames: queue.Queue[Frame] = queue.Queue(_BACKLOG)
        self._input_taken = threading.Semaphore(0)
        self.over = False

    def _send(self, kind: Kind, payload: bytes = b"") -> None:
        self._agent.send(Frame(kind, self._number, payload))

    def deliver(self, frame: Frame) -> None:
        if frame.kind is Kind.INPUT_TAKEN:
            self._input_taken.release()
            return
        while not self.over and not self._agent.lost:
            with suppress(queue.Full):
                self._frames.put(frame, timeout=_POLL_SECONDS)
                return

    def resize(self, rows: int, columns: int) -> None:
        self._send(Kind.RESIZE, struct.pack("<4H", rows, columns, 0, 0))

    def close_input(self) -> None:
        self._send(Kind.INPUT)

    def feed(self, read: Callable[[int], bytes]) -> None:
        """From now on, in the background, make what `read` returns the command's input."""

        def pump() -> None:
            with suppress(OSError, ValueError):  # The source is unreadable, or has been closed.
                while not self.over and (chunk := read(_CHUNK)):
                    self._send(Kind.INPUT, chunk)
                    self._input_taken.acquire()
            self.close_input()

        threading.Thread(target=pump, daemon=True).start()

    def wait(self, stdout: Sink, stderr: Sink, timeout: float | None) -> int:
        """Return the exit status. On any exception, TimeoutError too, the command is killed."""
        deadline = None if timeout is None else time.monotonic() + timeout
        try:
            while deadline is None or time.monotonic() < deadline:
                try:
                    frame = self._frames.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    if self._agent.lost and self._frames.empty():
                        raise self._agent.lost from None
                    continue
                if frame.kind is Kind.EXIT:
                    self.over = True
                    return frame.payload[0]
                (stdout if frame.kind is Kind.STDOUT else stderr)(frame.payload)
            raise TimeoutError
        finally:
            if not self.over:
                self.over = True
                self._send(Kind.KILL)
            self._input_taken.release()


class Agent:
    """Runs commands over one socket, and notices when the guest dies or stops answering."""

    def __init__(self, channel: socket.socket, hang_seconds: float = HANG_SECONDS) -> None:
        self.lost: LostError | None = None
        self._channel = channel
        self.hang_seconds = hang_seconds
        self._ready = threading.Event()
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count(1)
        self._outbox: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        # A guest that has stopped reading blocks the writer, and so must block nobody else.
        self._threads = [threading.Thread(target=f, daemon=True) for f in (self._read, self._write)]
        for thread in self._threads:
            thread.start()

    def wait_until_ready(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._ready.wait(_POLL_SECONDS):
            if self.lost:
                raise self.lost
            if time.monotonic() > deadline:
                raise LostError(f"did not finish booting within {seconds:g} s", hung=True)

    def start(self, argv: Sequence[str], *, terminal: bool = False) -> Job:
        payload = b"".join(os.fsencode(word) + b"\0" for word in argv)
        if not argv or payload.count(0) != len(argv) or len(payload) > MAX_PAYLOAD:
            raise AdelieError(
                f"A command must have a name, no NUL, and at most {MAX_PAYLOAD} bytes.",
                "Put long or binary data in a file, and copy that to the guest.",
            )
        number = next(self._numbers)
        job = self._jobs[number] = Job(self, number)
        self.send(Frame(Kind.RUN_TERMINAL if terminal else Kind.RUN, number, payload))
        return job

    def send(self, frame: Frame) -> None:
        self._outbox.put(frame)

    def close(self) -> None:
        self._lose(LostError("has been shut down"))
        for thread in self._threads:
            thread.join()
        self._channel.close()

    def _lose(self, error: LostError) -> None:
        self.lost = self.lost or error
        self._outbox.put(None)
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def _write(self) -> None:
        with suppress(OSError):  # The reader finds out as well, and says why.
            while frame := self._outbox.get():
                self._channel.sendall(frame.encode())

    def _read(self) -> None:
        decoder = Decoder()
        try:
            while data := self._receive():
                for frame in decoder.feed(data):
                    self._dispatch(frame)
            self._lose(LostError("died"))
        except OSError:
            self._lose(LostError("died"))
        except ProtocolError as error:
            self._lose(LostError(f"sent garbage over its control channel ({error})"))
        except LostError as error:
            self._lose(error)

    def _receive(self) -> bytes:
        # Silence is counted in waits, not by the clock, so that suspending the host is harmless.
        interval = min(_PING_SECONDS, self.hang_seconds / 2)
        silence = 0.0
        while not select.select([self._channel], [], [], interval)[0]:
            if self._ready.is_set():
                silence += interval
                if silence >= self.hang_seconds:
                    raise LostError(f"hung: it has not answered for {silence:g} s", hung=True)
                self.send(Frame(Kind.PING))
        return self._channel.recv(_CHUNK)

    def _dispatch(self, frame: Frame) -> None:
        if frame.kind is Kind.READY:
            self._ready.set()
        elif job := self._jobs.get(frame.job):
            job.deliver(frame)
            if frame.kind is Kind.EXIT:
                del self._jobs[frame.job]
