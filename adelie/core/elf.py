# SPDX-License-Identifier: GPL-2.0-only
"""Read the sections of a kernel or a module that may be damaged."""

import os
import struct

from elftools.common.exceptions import ELFError
from elftools.elf.sections import Section

MAX_CODE_BYTES = 64 << 20

# A wild offset or a loop of links gets past pyelftools' own checks.
MALFORMED = (
    ELFError,
    OSError,
    LookupError,
    ValueError,
    OverflowError,
    RecursionError,
    struct.error,
)


class UnusableError(Exception):
    """The message completes a sentence that starts with the file's name."""


def read_section(section: Section) -> bytes:
    if section["sh_type"] == "SHT_NOBITS":
        raise UnusableError("has only debug information")
    stream = section.stream
    if section["sh_offset"] + section["sh_size"] > stream.seek(0, os.SEEK_END):
        raise UnusableError("is truncated")
    stream.seek(section["sh_offset"])
    return bytes(stream.read(section["sh_size"]))
