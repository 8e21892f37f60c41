# SPDX-License-Identifier: GPL-2.0-only
"""A fault that shuffling causes is explained. The program's own look as they do natively."""

import re
import signal

import pytest

from adelie.defences.shuffler.launch import EXIT_REFUSED

pytestmark = pytest.mark.shuffled


@pytest.mark.parametrize("segv", ["default", "handled", "ignored", "handled and blocked"])
@pytest.mark.parametrize(
    ("deed", "cause", "places"),
    [
        ("call", "calls .* found no way in", ["unlisted", "calls", "main"]),
        ("jump", "jumps to .* found no way in", ["unlisted"]),
        ("goto", "jumps to .* found no way in", ["unlisted", "goes"]),
        ("return", "goes to the original code", ["land"]),
        ("return-by-jump", "jumps to .* by a return address", ["main"]),
        ("read", "reads through a return address", ["main", "reads_caller"]),
    ],
)
def test_our_fault_is_told_with_its_place(
    run, compiled, functions_named, deed, cause, places, segv
):
    program = compiled("strays.c")
    unlisted = re.search(r"(\w+) T unlisted", run("nm", program).stdout)[1]
    assert run(program, deed, segv, unlisted).returncode == 0
    done = run(program, deed, segv, unlisted, period_ms=5)
    assert (done.returncode, done.stdout) == (EXIT_REFUSED, "")
    assert re.search(cause, done.stderr), done.stderr
    assert functions_named(program, done.stderr)[: len(places)] == places


@pytest.mark.parametrize("period_ms", [1, 300], ids=["many shuffles ago", "one shuffle ago"])
def test_a_return_under_an_old_key_is_told(run, compiled, period_ms):
    program, microseconds = compiled("strays.c"), f"{100_000:x}"
    assert run(program, "keep", "handled", "1").returncode == 0
    done = run(program, "keep", "handled", microseconds, period_ms=period_ms)
    assert (done.returncode, done.stdout) == (EXIT_REFUSED, "")
    assert "switches stacks or changes a return address" in done.stderr
    assert re.search(rf"{program} 0x", done.stderr), done.stderr


@pytest.mark.parametrize("segv", ["default", "handled", "handled and blocked"])
@pytest.mark.parametrize(
    "crash",
    [
        *("load 0", "store 0", "call-data 0", "call-header 0"),
        *("call-number 0", "call-number 7f0000001000", "call-number 4141414141414141"),
        *("call-number 8", "call-number 10", "goto-number 0", "goto-data 0", "goto-header 0"),
        *("jump-number 0", "jump-number 12345", "return-number 0", "return-number 12345"),
    ],
)
def test_a_real_crash_stays_as_it_is(run, compiled, crash, segv):
    deed, number = crash.split()
    native, shuffled = (
        run(compiled("strays.c"), deed, segv, number, **how) for how in ({}, {"period_ms": 5})
    )
    assert native.returncode == (3 if segv == "handled" else -signal.SIGSEGV)
    assert (shuffled.returncode, shuffled.stdout) == (native.returncode, native.stdout)
    assert shuffled.stderr == ""


@pytest.mark.parametrize(("segv", "status"), [("default", -signal.SIGSEGV), ("ignored", 0)])
def test_a_sigsegv_that_is_sent_has_its_usual_effect(run, compiled, segv, status):
    assert run(compiled("strays.c"), "raise", segv, "0", period_ms=5).returncode == status


@pytest.mark.parametrize(
    "case", ["places", "profile", "resume", "masks", "pointers", "misdescribed"]
)
def test_signals_and_bad_pointers_look_native(run, compiled, case):
    native, shuffled = (run(compiled("contexts.c"), case, **how) for how in ({}, {"period_ms": 2}))
    assert native.stdout.endswith("done\n")
    assert (shuffled.returncode, shuffled.stdout) == (0, native.stdout), shuffled.stderr


@pytest.mark.parametrize("linking", ["static", "dynamic"])
@pytest.mark.parametrize("words", ["exit guarded", "throw guarded", "exit bare", "stay guarded"])
def test_unwinding_out_of_a_handler_runs_what_waits_outside(run, compiled, linking, words):
    program = compiled("unwinds.cc", linking)
    native, shuffled = (run(program, *words.split(), **how) for how in ({}, {"period_ms": 5}))
    assert native.stdout == "destroyed\n" * ("guarded" in words) + "done\n"
    assert (shuffled.returncode, shuffled.stdout) == (0, native.stdout), shuffled.stderr
