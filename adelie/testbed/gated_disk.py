# SPDX-License-Identifier: GPL-2.0-only
"""A disk for QEMU whose reads finish when we say so. It speaks the oldest form of NBD."""

import mmap
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_GREETING = struct.Struct(">8sQQI124x")
_REQUEST = struct.Struct(">4x2xH8sQI")
_REPLY = struct.Struct(">II8s")
_OLD_STYLE, _HAS_FLAGS, _REPLY_MAGIC = 0x420281861253, 1, 0x67446698
_READ, _WRITE = 0, 1


def _serve(channel: socket.socket, disk: mmap.mmap, gate: Callable[[], None]) -> None:
    with suppress(OSError), channel.makefile("rb") as incoming:  # QEMU is ended at any time.
        channel.sendall(_GREETING.pack(b"NBDMAGIC", _OLD_STYLE, len(disk), _HAS_FLAGS))
        while len(request := incoming.read(_REQUEST.size)) == _REQUEST.size:
            kind, handle, start, size = _REQUEST.unpack(request)
            reply = _REPLY.pack(_REPLY_MAGIC, 0, handle)
            if kind == _READ:
                reply += disk[start : start + size]
                gate()
            elif kind == _WRITE:
                data = incoming.read(size)
                disk[start : start + len(data)] = data
            channel.sendall(reply)


@contextmanager
def gated_disk(image: Path, gate: Callable[[], None]) -> Iterator[int]:
    """The descriptor of a socket for QEMU. Writes go to memory, and `gate` ends each read."""
    ours, theirs = socket.socketpair()
    with (
        ours,
        theirs,
        image.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as disk,
    ):
        thread = threading.Thread(target=_serve, args=(ours, disk, gate), daemon=True)
        thread.start()
        try:
            yield theirs.fileno()
        finally:
            ours.shutdown(socket.SHUT_RDWR)
            thread.join()
