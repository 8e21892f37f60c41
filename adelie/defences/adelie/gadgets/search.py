# SPDX-License-Identifier: GPL-2.0-only
"""Run Ropper and ROPgadget on raw code.

Neither finds a module's code by itself, and on a whole kernel Ropper runs out of memory.
"""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass

from ropgadget.gadgets import Gadgets
from ropgadget.loaders.raw import Raw

from adelie.core.errors import AdelieError
from adelie.defences.adelie.gadgets.definitions import Gadget

try:
    with warnings.catch_warnings(action="ignore"):  # Its regular expressions have stray escapes.
        import ropper
except ModuleNotFoundError as error:
    raise AdelieError(
        "Ropper is not installed. It needs Python 3.11, 3.12 or 3.13.",
        "Delete .venv, put one of those first on PATH as python3, and run `make setup`.",
    ) from error

PIECE_BYTES = 32 << 10

_MOST_INSTRUCTIONS = 6  # Ropper's default
_DEPTH_BYTES = 10  # ROPgadget's default: a return starts less than this far into its gadget.
_OVERLAP_BYTES = 15 * _MOST_INSTRUCTIONS
_BRANCHES = ("ret", "iret", "int", "sys", "jmp", "call", "notrack ")


@dataclass(frozen=True)
class Found:
    start: int
    return_at: int
    instructions: Gadget


def _pieces(text: bytes) -> Iterator[tuple[int, bytes]]:
    """Each piece runs on far enough to hold every gadget that starts in it."""
    for start in range(0, len(text), PIECE_BYTES):
        yield start, text[start : start + PIECE_BYTES + _OVERLAP_BYTES]


def with_ropper(text: bytes) -> Iterator[Found]:
    """What `ropper --raw --arch x86_64 --type rop --all` lists."""
    searcher = ropper.Ropper()
    for start, piece in _pieces(text):
        binary = ropper.Loader.open("code", bytes=piece, raw=True, arch=ropper.x86_64)
        binary.executableSections[0].virtualAddress = start
        for gadget in searcher.searchGadgets(binary, _MOST_INSTRUCTIONS, ropper.GadgetType.ROP):
            addresses, instructions, _, _ = zip(*gadget.lines, strict=True)
            if addresses[0] < start + PIECE_BYTES:
                yield Found(addresses[0], addresses[-1], instructions)


def with_ropgadget(text: bytes) -> Iterator[tuple[int, str]]:
    """The places and instructions that `ROPgadget --nojop --nosys --all` lists."""
    options = Namespace(
        depth=_DEPTH_BYTES,
        **dict.fromkeys(["align", "callPreceded", "dump", "filter", "multibr", "noinstr"]),
    )
    searcher = Gadgets(Raw(b"", "x86", "64", "little"), options, 0)
    for start, piece in _pieces(text):
        for gadget in searcher.addROPGadgets({"opcodes": piece, "vaddr": start}):
            if gadget["vaddr"] < start + PIECE_BYTES:
                yield gadget["vaddr"], gadget["gadget"]


def both_should_find(found: Found) -> bool:
    """ROPgadget leaves out gadgets that are long, or that have a call or a jump in them."""
    *body, last = found.instructions
    return (
        found.return_at - found.start < _DEPTH_BYTES
        and last.startswith("ret")
        and not any(instruction.startswith(_BRANCHES) for instruction in body)
    )
