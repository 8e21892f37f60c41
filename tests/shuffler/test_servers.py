# SPDX-License-Identifier: GPL-2.0-only
"""What servers and interpreters do: switch stacks, cancel threads, and load libraries."""

import pytest

from .test_programs import assert_prints, native_output

pytestmark = pytest.mark.shuffled


def assert_as_native(run, *argv, at_least=2):
    native = native_output(run, *argv)
    for unencrypted in (False, True):
        assert_prints(run, native, argv, at_least, period_ms=2, unencrypted=unencrypted)
    return native


@pytest.mark.parametrize("linking", ["stripped", "dynamic"])
@pytest.mark.parametrize("way", ["context", "jump", "own", "signal", "threads"])
def test_a_stack_that_waits_outlasts_shuffles(run, compiled, linking, way):
    assert assert_as_native(run, compiled("coroutines.c", linking), way).count("away") == 4


def test_a_waiting_stack_cannot_be_led_elsewhere(run, compiled):
    argv = [compiled("coroutines.c", "dynamic"), "own", "tamper"]
    assert "have been changed" not in run(*argv).stderr
    assert "return addresses have been changed" in run(*argv, period_ms=2).stderr


@pytest.mark.parametrize("linking", ["stripped", "dynamic"])
def test_a_cancelled_thread_cleans_up(run, compiled, linking):
    assert assert_as_native(run, compiled("cancels.cc", linking)) == f"{50 * 111111}\n" * 4


def test_a_handler_may_skip_the_instruction(run, gcc, tmp_path):
    source = """#define _GNU_SOURCE
        #include <signal.h>
        void skip(int n, siginfo_t *info, ucontext_t *c) {
            c->uc_mcontext.gregs[REG_RIP] += n == SIGILL ? 2 : 3;
            c->uc_mcontext.gregs[REG_RAX] += 20;
        }
        int main() {
            struct sigaction action = { .sa_sigaction = (void *)skip, .sa_flags = SA_SIGINFO };
            long sum = 0;
            sigaction(SIGILL, &action, 0), sigaction(SIGSEGV, &action, 0);
            asm volatile("ud2; inc %0; mov (%0), %0; inc %0" : "+a"(sum));
            printf("%ld", sum);
        }"""
    assert assert_as_native(run, gcc(tmp_path / "skips", source, "-s"), at_least=0) == "42"


def test_any_library_can_be_loaded(run, gcc, compiled, tmp_path):
    source = "static __thread int n = %d; int answer(void) { return sched_yield() + n; }"
    options = [[], ["-Wl,-z,max-page-size=0x200000"], ["-mtls-dialect=gnu2"], ["-Wl,-z,now"]]
    libraries = [
        gcc(tmp_path / f"{number}.so", source % number, "-shared", "-fPIC", "-s", *flags)
        for number, flags in enumerate(options)
    ]
    argv = [compiled("loads.c", "dynamic"), *libraries, libraries[0], f"+{libraries[3]}"]
    assert assert_as_native(run, *argv) == "0 0\n1 1\n2 2\n3 3\n0 0\n3 3\n"
