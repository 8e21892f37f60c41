# SPDX-License-Identifier: GPL-2.0-only
"""The three hardenings. arch/x86/split/checks.S holds the routines that they call."""

import re
from collections.abc import Iterator

from .unit import Function, RefusalError

# Stacks are 16 kB and aligned, so these bits are clear in the lowest 4 kB, and nowhere else.
_STACK_CHECK = ("\ttestl\t$0x3000, %esp", "\tjnz\t.+7", "\tcall\t__split_stack_low")
_LARGEST_UNCHECKED = 1024  # A larger frame could use up those 4 kB, or step over them.
_LARGEST_PUSHED = 128

_THUNK = re.compile(r"__x86_indirect_thunk_(\w+)$")
_ALLOCATION = re.compile(r"subq\t\$(\d+)|addq\t\$-(\d+)|leaq\t-(\d+)\(%rsp\)")
_ALLOCA = re.compile(r"subq\t(%r\w+)")
_RELEASE = re.compile(r"addq\t\$\d+|subq\t\$-\d+|leaq\t\d+\(%rsp\)")
_RESTORE = re.compile(r"leaq\t-?\d*\(%r(?!sp)\w+\)|movq\t(%r\w+|-?\d*\(%r\w+\))")
_EPILOGUE = re.compile(rf"\t(?:pop|leave|(?:{_RELEASE.pattern}), %rsp)")
_REALIGNMENT = re.compile(r"andq\t\$-(\d+)")
_SPACE_BY_PUSH = "*pushdi2_prologue"  # With -dp, GCC names the pattern behind an instruction.
_INDIRECT_IN_ASM = re.compile(
    r"(?:^|[;:])\s*(?:call|jmp)q?\s+(?:\*(?!\s*pv_ops)|__x86_indirect_thunk_)"
)


def _zero(load_words: str) -> list[str]:
    """Clear so many words from the stack pointer up. No register or flag changes."""
    return [
        *(f"\tpushq\t%{register}" for register in ("rdi", "rcx", "rax")),
        load_words,
        "\tleaq\t24(%rsp), %rdi",
        "\tmovl\t$0, %eax",
        "\trep stosq",
        *(f"\tpopq\t%{register}" for register in ("rax", "rcx", "rdi")),
    ]


def _ask_for_room(size: str) -> list[str]:
    return [f"\tpushq\t{size}", "\tcall\t__split_stack_room", "\taddq\t$8, %rsp"]


def _allocate(instruction: str, size: int) -> list[str] | None:
    if size % 8:
        return None
    if size <= _LARGEST_PUSHED:
        return ["\tpushq\t$0"] * (size // 8)
    cleared = [instruction, *_zero(f"\tmovl\t${size // 8}, %ecx")]
    if size <= _LARGEST_UNCHECKED:
        return cleared
    # GCC uses lea where the flags are live, and the routine changes them.
    return None if instruction.startswith("\tleaq") else [*_ask_for_room(f"${size}"), *cleared]


def _write_stack_pointer(instruction: str) -> list[str] | None:
    source = instruction[1:].rpartition(",")[0]
    if found := _ALLOCATION.fullmatch(source):
        return _allocate(instruction, int(found[found.lastindex or 0]))
    if found := _ALLOCA.fullmatch(source):
        words = f"\tmovq\t{found[1]}, %rcx\n\tshrq\t$3, %rcx"
        return [*_ask_for_room(found[1]), instruction, *_zero(words)]
    if found := _REALIGNMENT.fullmatch(source):
        return [instruction] if int(found[1]) <= _LARGEST_UNCHECKED else None
    return [instruction] if _RELEASE.fullmatch(source) or _RESTORE.fullmatch(source) else None


def _branch(instruction: str, gotos: bool) -> list[str] | None:
    """r10 and r11 are free at a call: they carry no argument, and the callee may change them."""
    mnemonic, _, operand = instruction[1:].partition("\t")
    thunk = _THUNK.match(operand)
    if not (thunk or operand.startswith("*")) or (gotos and mnemonic == "jmp"):
        return [instruction]
    if mnemonic not in ("call", "jmp"):
        return None
    target = f"%{thunk[1]}" if thunk else operand[1:]
    load = [] if target == "%r11" else [f"\tmovq\t{target}, %r11"]
    return [*load, f"\t{mnemonic}\t__split_call"]


def _harden_instruction(line: str, gotos: bool) -> list[str] | None:
    instruction, _, pattern = line.partition("\t#")
    if instruction.startswith(("\tcall", "\tj")):
        return _branch(instruction, gotos)
    if instruction.endswith((" %rsp", " %esp", " %sp", " %spl")) or instruction == "\tpopq\t%rsp":
        reads_only = instruction.startswith(("\tcmp", "\ttest"))
        return [instruction] if reads_only else _write_stack_pointer(instruction)
    return ["\tpushq\t$0" if _SPACE_BY_PUSH in pattern else instruction]


def harden(function: Function, gotos: bool) -> Iterator[tuple[str, bool]]:
    """The function's body, hardened. With `gotos`, indirect jumps are local, bar tail calls."""
    yield from ((line, False) for line in _STACK_CHECK)
    prefix: list[str] = []
    leaving = False
    for line, inline in function.body:
        if inline and _INDIRECT_IN_ASM.search(line):
            raise RefusalError(f"{function.name}, whose inline assembly has `{line.strip()}`")
        if inline or not line.startswith("\t") or line.startswith("\t."):
            yield line, inline
        elif line.split(None, 1)[:1] == ["cs"]:
            prefix = [line]  # It pads a branch to a thunk, and goes if that does.
        elif hardened := _harden_instruction(line, gotos and not leaving):
            leaving = bool(_EPILOGUE.match(line))
            kept = prefix if "__x86_indirect_thunk_" in hardened[0] else []
            yield from ((new, False) for new in (*kept, *hardened))
            prefix = []
        else:
            shown = " ".join(line.partition("\t#")[0].split())
            raise RefusalError(f"{function.name}, which has `{shown}`")
