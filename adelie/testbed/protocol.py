# SPDX-License-Identifier: GPL-2.0-only
"""The frames that the host and vms/agent.c exchange.

A frame is three little-endian 32-bit words (kind, job, length) and `length` bytes. The host
numbers the jobs, so any number of commands share the one channel.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum

MAX_PAYLOAD = 1 << 20

_HEADER = struct.Struct("<III")


class Kind(IntEnum):
    # To the guest
    RUN = 1  # The arguments, each followed by a NUL.
    RUN_TERMINAL = 2  # The same, on a pseudo-terminal.
    INPUT = 3  # Empty for end of file. The next one must wait for INPUT_TAKEN.
    RESIZE = 4  # A struct winsize.
    KILL = 5
    PING = 6
    LOG = 7  # A line for the kernel's log, with its newline.
    # To the host
    READY = 64
    STDOUT = 65
    STDERR = 66
    INPUT_TAKEN = 67
    EXIT = 68  # One byte, the status. It is a job's last frame.
    PONG = 69


class ProtocolError(Exception):
    """The byte stream is not a sequence of frames."""


@dataclass(frozen=True)
class Frame:
    kind: Kind
    job: int = 0
    payload: bytes = b""

    def encode(self) -> bytes:
        return _HEADER.pack(self.kind, self.job, len(self.payload)) + self.payload


class Decoder:
    """Turns a byte stream, cut anywhere, back into frames."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        self._pending += data
        frames = []
        while len(self._pending) >= _HEADER.size:
            number, job, length = _HEADER.unpack_from(self._pending)
            if number not in set(Kind) or length > MAX_PAYLOAD:
                raise ProtocolError(f"a frame of kind {number} and length {length}")
            end = _HEADER.size + length
            if len(self._pending) < end:
                break
            frames.append(Frame(Kind(number), job, bytes(self._pending[_HEADER.size : end])))
            del self._pending[:end]
        return frames
