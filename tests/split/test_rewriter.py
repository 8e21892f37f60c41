# SPDX-License-Identifier: GPL-2.0-only
"""The rewriter on GCC's real output, run on the host with stand-ins for the kernel's checks."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from split_rewriter.__main__ import main
from split_rewriter.emit import harden_in_place, with_twins
from split_rewriter.unit import RefusalError, parse

FLAGS = ["-O2", "-dp", "-fno-pie", "-mno-red-zone", "-fpatchable-function-entry=16,16"]
FLAGS += ["-fcf-protection=none", "-fno-jump-tables", "-fno-stack-clash-protection"]
FLAGS += ["-mindirect-branch=thunk-extern", "-mindirect-branch-cs-prefix", "-mgeneral-regs-only"]
RUNTIME = r"""
    .globl __split_stack_low, __split_stack_room, __split_call
__split_stack_low:
__split_stack_room: ret
__split_call: movslq -13(%r11), %r10; addq %r10, %r11; jmp *%r11
    .irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    .globl __x86_indirect_thunk_\r
__x86_indirect_thunk_\r: jmp *%\r
    .endr
    .section .note.GNU-stack, "", @progbits
"""
MAIN = """
#include <stdio.h>
long test(void), __hdn_test(void);
int main(void) { long base = test(); printf("%ld %ld", base, __hdn_test()); }
"""
# 1 in a twin, and 0 in base code
WHERE = """
#define noinline __attribute__((noipa))
extern char split_gate[];
asm(".pushsection .data; split_gate: .byte 0; __hdn_split_gate: .byte 1; .popsection");
#define in_twin() (*(volatile char *)split_gate)
"""


def compile_to_assembly(source, *flags):
    command = ["gcc", *FLAGS, *flags, "-S", "-o", "-", "-x", "c", "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout


@pytest.fixture
def run(tmp_path):
    """What test() returns in base code and as a twin."""

    def link_and_run(*sources, flags=()):
        files = {"runtime.s": RUNTIME, "main.c": MAIN}
        for number, source in enumerate(sources):
            unit = parse(compile_to_assembly(WHERE + source, *flags))
            files[f"{number}.s"] = "\n".join(with_twins(unit)) + "\n"
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        subprocess.run(["gcc", "-no-pie", "-Wa,--fatal-warnings", *files], cwd=tmp_path, check=True)
        return [int(word) for word in subprocess.check_output(tmp_path / "a.out").split()]

    return link_and_run


@pytest.mark.parametrize("flags", [(), ("-g",), ("-Os",)])
def test_calls_stay_in_twins_and_data_is_shared(run, flags):
    source = """
    static noinline long count(void) { static long calls; return 10 * ++calls + in_twin(); }
    long test(void) { return count() + 100; }
    """
    assert run(source, flags=flags) == [110, 121]


def test_a_pointer_is_the_same_in_both_and_leads_to_the_twin(run):
    source = """
    static noinline long target(void) { return in_twin(); }
    long (*volatile stored)(void) = target;
    noinline long tail(void) { return stored(); }
    long test(void) { return 100 * (stored == target) + 10 * stored() + tail(); }
    """
    assert run(source) == [100, 111]


def test_aliases_weak_functions_and_their_overrides_are_mirrored(run):
    weak = """
    __attribute__((weak)) long replaced(void) { return 5000; }
    __attribute__((weak)) long kept(void) { return in_twin(); }
    __attribute__((weak)) long absent(void);
    long alias(void);
    long test(void) { return replaced() + 10 * kept() + 100 * alias() + (absent ? absent() : 0); }
    """
    strong = """
    long replaced(void) { return in_twin(); }
    long alias(void) __attribute__((alias("replaced")));
    """
    assert run(weak, strong) == [0, 111]


def test_cold_parts_and_inline_assembly_are_twinned(run):
    source = """
    __attribute__((cold)) noinline long rare(void) { return in_twin(); }
    volatile int always = 1;
    long test(void) {
        long result;
        asm volatile("jmp over%=; ud2\\nover%=: call rare" : "=a" (result) :: "memory");
        if (always) result += 10 * rare();
        return result;
    }
    """
    assert "test.cold" in compile_to_assembly(WHERE + source)
    assert run(source) == [0, 11]


GOTO = """
volatile int which = 1;
long test(void) {{
    static const void *const table[] {attribute} = {{ &&first, &&second }};
    goto *table[which];
first: return 5;
second: return in_twin();
}}
"""


def test_a_table_of_labels_is_cloned(run):
    assert run(GOTO.format(attribute='__attribute__((section(".rodata..c_jump_table")))')) == [0, 1]


def test_a_tail_call_beside_computed_gotos_leads_to_a_twin(run):
    source = """
    static noinline long target(void) { return in_twin(); }
    long (*volatile stored)(void) = target;
    """
    source += GOTO.format(attribute='__attribute__((section(".rodata..c_jump_table")))')
    assert run(source.replace("second: return in_twin()", "second: target(); return stored()")) == [
        0,
        1,
    ]


@pytest.mark.parametrize("flags", [(), ("-Os",)])
@pytest.mark.parametrize("size", ["8", "16", "120", "128", "136", "1000", "5000", "variable"])
def test_frames_of_any_size_are_cleared(run, size, flags):
    source = f"""
    volatile long variable = 200;
    noinline long set(const volatile char *bytes, long size) {{
        long found = 0;
        while (size--) found |= bytes[size];
        return found != 0;
    }}
    noinline void dirty(void) {{ volatile char b[6000]; for (int i = 0; i < 6000; i++) b[i] = 1; }}
    noinline long unset(long a, long b, long c, long d) {{
        char bytes[{size}];
        return set(bytes, sizeof(bytes)) + 2 * (a + b + c + d - 10);
    }}
    long test(void) {{ dirty(); return unset(1, 2, 3, 4); }}
    """
    assert run(source, flags=("-w", *flags)) == [1, 0]


def test_space_that_is_made_by_pushing_a_register_is_cleared():
    source = "void use(long *); void f(void) { long a; use(&a); }"
    assembly = compile_to_assembly(source, "-Os", "-mpreferred-stack-boundary=3")
    assert "\tpushq\t%r" in assembly
    hardened = "\n".join(harden_in_place(parse(assembly)))
    assert "\tpushq\t%r" not in hardened
    assert "\tpushq\t$0" in hardened


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (WHERE + GOTO.format(attribute=""), "a table of labels that lacks __annotate_jump_table"),
        ('void f(void *p) { asm volatile("call *%0" :: "r" (p)); }', "f, whose inline assembly"),
        ("__attribute__((patchable_function_entry(0))) void f(void) {}", "f, which has no padding"),
        ("void g(char *); void f(void) { _Alignas(4096) char a[1]; g(a); }", "`andq $-4096, %rsp`"),
    ],
)
def test_what_cannot_be_hardened_is_refused_and_the_file_stays(tmp_path, source, cause):
    path = tmp_path / "file.s"
    path.write_text(assembly := compile_to_assembly(source))
    assert cause in main(["twins", str(path)])
    assert path.read_text() == assembly


@pytest.fixture(scope="module")
def lines():
    return compile_to_assembly(WHERE + GOTO.format(attribute="") + MAIN).splitlines()


@given(data=st.data())
def test_damaged_assembly_is_refused_or_keeps_its_base_code(lines, data):
    damaged = list(lines)
    for index in data.draw(st.lists(st.integers(0, len(lines) - 1), max_size=8)):
        damaged[index] = data.draw(st.sampled_from(lines) | st.text("\t .:,%$#rsp", max_size=12))
    damaged = [line for line in damaged if not line.startswith("\t.quad\t.L")] + ["\t.text"]
    try:
        rewritten = with_twins(parse("\n".join(damaged)))
    except RefusalError:
        return
    assert {old.strip() for old, new in zip(damaged, rewritten, strict=False) if old != new} <= {
        "nop"
    }
