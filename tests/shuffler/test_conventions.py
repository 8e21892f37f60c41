# SPDX-License-Identifier: GPL-2.0-only
"""The code that Shuffler puts in changes nothing that the program counts on."""

import re
import subprocess
from pathlib import Path

import pytest

from adelie.defences.shuffler.launch import EXIT_REFUSED

pytestmark = pytest.mark.shuffled

SOURCE = Path(__file__).with_name("programs") / "conventions.S"
CASES = re.findall(r"^\w*CASE (\w+)", SOURCE.read_text(), re.M)
STOPPED = {
    "flags_from_a_pointer": ("expects the flags", "flags_from_a_pointer"),
    "flags_from_a_tail_call": ("expects the flags", "flags_from_a_tail_call"),
    "address_changed": ("changes a return address", "skip_two_bytes"),
    "stack_switched": ("switches stacks", "stack_switched"),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory, run):
    path = tmp_path_factory.mktemp("conventions") / "conventions"
    subprocess.run(["gcc", "-O2", "-o", path, SOURCE, SOURCE.with_suffix(".c")], check=True)
    assert run(path).stdout.split() == CASES
    return path


@pytest.mark.parametrize("case", [case for case in CASES if case not in STOPPED])
def test_it_gives_the_native_result(run, program, case):
    assert run(program, case).stdout == "42\n"
    for how in ({}, {"unencrypted": True}):
        done = run(program, case, period_ms=1, **how)
        assert (done.returncode, done.stdout) == (0, "42\n"), done.stderr


@pytest.mark.parametrize("case", STOPPED)
def test_it_is_stopped_with_the_cause_and_the_place(run, functions_named, program, case):
    cause, function = STOPPED[case]
    assert run(program, case).stdout == "42\n"
    done = run(program, case, period_ms=1)
    assert (done.returncode, done.stdout, cause in done.stderr) == (EXIT_REFUSED, "", True)
    assert functions_named(program, done.stderr)[0] == function


@pytest.mark.parametrize(
    ("code", "flags", "cause"),
    [
        ("adc $0, %eax; ret", ["-rdynamic"], r"odd\+0x0 is exported, and takes an argument in"),
        ("sub %rdi, %rsp; call main; ret", [], r"odd\+0x3 has no unwind data, and a frame that"),
        ("movabs $main, %rax; ret", ["-Wl,-z,notext"], r"change its code, at odd\+0x2"),
    ],
)
def test_it_is_refused_with_the_cause_and_the_place(run, gcc, tmp_path, code, flags, cause):
    source = f'asm(".text; .globl odd; .type odd, @function; odd: {code}"); int main() {{}}'
    gcc(tmp_path / "odd", source, *flags)
    assert run(tmp_path / "odd").returncode == 0
    done = run(tmp_path / "odd", period_ms=1)
    assert (done.returncode, bool(re.search(cause, done.stderr))) == (EXIT_REFUSED, True)
