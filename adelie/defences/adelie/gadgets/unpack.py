# SPDX-License-Identifier: GPL-2.0-only
"""Get at the ELF file inside a compressed module or a bzImage."""

import bz2
import gzip
import io
import lzma
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import lz4.block
import zstandard

from adelie.core.elf import UnusableError

MAX_UNPACKED_BYTES = 1 << 30

_ELF = b"\x7fELF"
_CHUNK_BYTES = 8 << 20  # Also the size of a block in LZ4's legacy format
_LZ4_LEGACY = b"\x02\x21\x4c\x18"
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zstandard.ZstdError)

# Documentation/arch/x86/boot.rst
_SETUP_SECTORS, _SIGNATURE, _PAYLOAD, _HEADER_END = 0x1F1, 0x202, 0x248, 0x250


def _lz4_blocks(file: IO[bytes]) -> Iterator[bytes]:
    file.read(len(_LZ4_LEGACY))
    while size := int.from_bytes(file.read(4), "little"):
        yield lz4.block.decompress(file.read(min(size, 2 * _CHUNK_BYTES)), _CHUNK_BYTES)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    magic = file.read(6)
    file.seek(0)
    read: Callable[[int], bytes]
    if magic.startswith(_LZ4_LEGACY):
        return _lz4_blocks(file)
    if magic.startswith(b"\x1f\x8b"):
        read = gzip.GzipFile(fileobj=file).read
    elif magic.startswith((b"\xfd7zXZ", b"\x5d\0\0")):
        read = lzma.LZMAFile(file).read  # noqa: SIM115 (the caller owns the file)
    elif magic.startswith(b"BZh"):
        read = bz2.BZ2File(file).read
    elif magic.startswith(b"\x28\xb5\x2f\xfd"):
        read = zstandard.ZstdDecompressor().stream_reader(file, closefd=False).read
    elif magic.startswith(b"\x89LZO"):
        raise UnusableError("is compressed with LZO; name its vmlinux instead")
    else:
        raise UnusableError("is not a kernel or a module" if magic else "is empty")
    return iter(partial(read, _CHUNK_BYTES), b"")


def _payload(image: IO[bytes], header: bytes) -> IO[bytes]:
    offset, length = struct.unpack_from("<II", header, _PAYLOAD)
    image.seek(512 * (header[_SETUP_SECTORS] + 1) + offset)
    payload = image.read(min(length, MAX_UNPACKED_BYTES))
    if len(payload) < length:
        raise UnusableError("is truncated")
    # The build appends the unpacked size, except to gzip, whose own format ends with it.
    return io.BytesIO(payload if payload.startswith(b"\x1f\x8b") else payload[:-4])


def _unpack(packed: IO[bytes], out: IO[bytes]) -> None:
    chunks = _chunks(packed)
    while True:
        try:
            chunk = next(chunks, None)
        except (*_DAMAGE, lz4.block.LZ4BlockError) as error:
            raise UnusableError(f"is truncated or damaged: {error}") from error
        if chunk is None:
            return
        if not out.tell() and not chunk.startswith(_ELF):
            raise UnusableError("is not a kernel or a module")
        if out.tell() + len(chunk) > MAX_UNPACKED_BYTES:
            raise UnusableError(f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        out.write(chunk)


@contextmanager
def open_elf(path: Path) -> Iterator[IO[bytes]]:
    """The content decides how a file is read, whatever its name."""
    with path.open("rb") as file:
        header = file.read(_HEADER_END)
        file.seek(0)
        if header.startswith(_ELF):
            yield file
            return
        is_image = len(header) == _HEADER_END and header.startswith(b"HdrS", _SIGNATURE)
        with tempfile.SpooledTemporaryFile(8 * _CHUNK_BYTES) as unpacked:
            _unpack(_payload(file, header) if is_image else file, unpacked)
            unpacked.seek(0)
            yield unpacked
