# SPDX-License-Identifier: GPL-2.0-only
"""From bytes to counts, classes and Table 2's rows."""

import random

import pytest

from adelie.core.errors import AdelieError
from adelie.defences.adelie.gadgets import definitions, search
from adelie.defences.adelie.gadgets.census import count_code
from adelie.defences.adelie.gadgets.code import Code, running_code
from adelie.defences.adelie.gadgets.definitions import Category, Definitions

DEFINITIONS = Definitions.read()


def noise(size):
    rng = random.Random(1)
    return bytes(rng.choices([*range(256), *[0xC3] * 6], k=size))


def test_the_count_is_roppers_own_wherever_the_pieces_are_cut(ropper_count, monkeypatch):
    code = Code("kernel", noise(4000))
    whole = count_code(code, DEFINITIONS, cross_check=True)
    assert whole.gadgets == ropper_count(code.text) == sum(whole.classes.values())
    assert whole.places > whole.gadgets > 100
    monkeypatch.setattr(search, "PIECE_BYTES", 61)
    assert count_code(code, DEFINITIONS, cross_check=True) == whole


def test_the_cross_check_notices_a_disagreement(monkeypatch):
    code = Code("module", b"\x5f\x5e\xc3")
    agreed = count_code(code, DEFINITIONS, cross_check=True).cross_check
    assert (agreed.ropgadget, agreed.comparable, agreed.confirmed) == (3, 3, 3)
    monkeypatch.setattr(search, "with_ropgadget", lambda text: [(2, "ret"), (9, "ret")])
    assert count_code(code, DEFINITIONS, cross_check=True).cross_check.confirmed == 1


@pytest.mark.parametrize(
    ("name", "instructions"),
    [
        ("return only", "ret; ret 8; bnd ret"),
        ("no operation", "nop dword ptr [rax]; endbr64; pause"),
        ("stack", "pop rdi; push 0; popfq; leave"),
        ("string", "rep movsb byte ptr [rdi], byte ptr [rsi]; scasd eax, dword ptr [rdi]"),
        ("floating point, vector", "fadd st(1); pxor xmm0, xmm1; vmovdqa ymm0, ymm1; addps a, b"),
        ("data move", "mov eax, 1; movsxd rax, eax; movzx eax, al; cmovne eax, ebx; cdq"),
        ("arithmetic", "lock add dword ptr [rax], 1; imul eax; dec ecx"),
        ("logic", "xor eax, eax; popcnt eax, ebx; bts eax, 1"),
        ("shift, rotate", "sar eax, 1; rol al, 1; shld eax, ebx, 1"),
        ("compare, flags", "cmp al, 1; setne al; sahf; std"),
        ("branch", "jne 0x10; notrack jmp rax; call 0x10; retf"),
        ("system", "cli; wrmsr; insb byte ptr [rdi], dx; vmcall; verw ax; ud2; lfence"),
        ("other", "xgetbv"),
    ],
)
def test_a_gadget_is_classed_by_its_first_instruction(name, instructions):
    gadgets = [(first, "pop rax", "ret") for first in instructions.split("; ")]
    counts = DEFINITIONS.count_classes(gadgets)
    assert {n: count for n, count in counts.items() if count} == {name: len(gadgets)}


@pytest.mark.parametrize(
    ("code", "category"),
    [
        ("pop %rdi; ret", Category.CLEAN),
        ("pop %r15; ret", Category.CLEAN),
        ("pop %rdi; pop %rbp; xor %eax, %eax; add $8, %rsp; ret", Category.CLEAN),
        ("pop %rdi; test %edi, %edi; ret", Category.CLEAN),
        ("pop %rdi; xor %r11, (%rsp); ret", Category.SIDE_EFFECTS),
        ("pop %rdi; mov (%rax), %eax; ret", Category.SIDE_EFFECTS),
        ("pop %rdi; pop %rsp; ret", Category.SIDE_EFFECTS),
        ("pop %rdi; mov %rax, %cr0; ret", Category.SIDE_EFFECTS),
        ("pop %rdi; call *%rax; ret", Category.SIDE_EFFECTS),
        ("pop %rdi; ret $8", Category.SIDE_EFFECTS),
        ("pop %rdi; xor %edi, %edi; ret", Category.LACKING),
        ("pop %rdi; xchg %rax, %rdi; ret", Category.LACKING),
        ("pop %rdi; stosb; ret", Category.LACKING),
        ("pop %rdi; jmp *%rax; ret", Category.LACKING),
        ("pop %rax; ret", Category.LACKING),
    ],
)
def test_a_modules_row_in_table_2(assemble, code, category):
    with assemble(f"pop %rsi; ret; int3; {code}").open("rb") as file:
        assert count_code(running_code(file), DEFINITIONS).category is category


def test_a_bad_definition_is_named(tmp_path, monkeypatch):
    (tmp_path / "table2.toml").write_bytes(
        (definitions.data_dir("gadgets") / "table2.toml").read_bytes()
    )
    (tmp_path / "classes.toml").write_text("moves = 'mov('")
    monkeypatch.setattr(definitions, "data_dir", lambda name: tmp_path)
    with pytest.raises(AdelieError, match=r"classes\.moves"):
        Definitions.read()
