# SPDX-License-Identifier: GPL-2.0-only
"""Tell twins from base functions and from assembly, and find the branches in code."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from iced_x86 import Decoder, FlowControl, Instruction

from adelie.defences.split.twins.image import Image

PREFIX = "__hdn_"
MARKER = bytes.fromhex("d3 5a 1f 6d")
HEADER_VALUE = 13
"""How many bytes before its function a header's value lies"""

_HEADER = struct.Struct("<3si")
_NOP = bytes.fromhex("0f 1f 80")
_BRANCHES = {
    FlowControl.CALL: "call",
    FlowControl.INDIRECT_CALL: "call",
    FlowControl.UNCONDITIONAL_BRANCH: "jump",
    FlowControl.INDIRECT_BRANCH: "jump",
    FlowControl.CONDITIONAL_BRANCH: "branch",
    FlowControl.XBEGIN_XABORT_XEND: "branch",
}


class UndecodableError(Exception):
    def __init__(self, address: int) -> None:
        self.address = address


class Branch(NamedTuple):
    address: int
    kind: str
    target: int | None
    """None if it is indirect."""


def instructions(image: Image, start: int, size: int) -> Iterator[Instruction]:
    for instruction in Decoder(64, image.read(start, size), ip=start):
        if instruction.is_invalid:
            raise UndecodableError(instruction.ip)
        yield instruction


def branches(image: Image, start: int, size: int) -> Iterator[Branch]:
    for instruction in instructions(image, start, size):
        if kind := _BRANCHES.get(instruction.flow_control):
            target = instruction.near_branch_target
            # To the decoder, a call to the hypervisor is a call too.
            if target or instruction.op_count:
                yield Branch(instruction.ip, kind, target or None)


def is_marked(image: Image, address: int) -> bool:
    return image.read(address - HEADER_VALUE - len(_NOP), _HEADER.size) == _NOP + MARKER


def header_target(image: Image, address: int) -> int | None:
    """Where the header of a base function leads. None if no base function starts here."""
    header = image.read(address - HEADER_VALUE - len(_NOP), _HEADER.size)
    if len(header) != _HEADER.size or not header.startswith(_NOP) or header.endswith(MARKER):
        return None
    distance: int = _HEADER.unpack(header)[1]
    return address + distance if distance else None


def in_twin(image: Image, address: int) -> bool:
    """A module knows what it imports by name alone."""
    symbol = image.symbol_at(address)
    names = image.names.get(symbol.start if symbol else address, [])
    return any(name.startswith(PREFIX) for name in names)
