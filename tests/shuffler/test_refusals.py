# SPDX-License-Identifier: GPL-2.0-only
"""What cannot be covered is refused, or said to run unprotected."""

import errno
import re
import select
import signal
import subprocess

import pytest

from adelie.defences.shuffler.launch import EXIT_NOT_FOUND, EXIT_REFUSED, Shuffling
from adelie.defences.shuffler.native import command_for

pytestmark = pytest.mark.shuffled

MAIN = '#include <stdio.h>\nint main(int n) { if (n > 9) asm("%s"); return puts("ran") < 0; }'
UNUSUAL = 'int answer(void) { if (getpid() < 0) asm("int $0x80"); return 42; }'


def assert_refused(done, cause):
    assert (done.returncode, done.stdout) == (EXIT_REFUSED, "")
    assert re.fullmatch(rf"adelie: .*{cause}.*\nNext: .*\n", done.stderr), done.stderr


@pytest.mark.parametrize(
    ("code", "flags", "cause"),
    [
        ("", ["-no-pie"], "is not position-independent"),
        ("", ["-zexecstack"], "both writable and executable"),
        (".byte 0x06", [], r"main\+\w+ is not an instruction"),
        ("mov %gs:0, %rax", [], "uses the GS register"),
        ("int $0x80", [], "32-bit system call"),
        ("lretq", [], "far or unusual"),
        ("jz 1f + 1; 1: mov $1, %eax", [], "where no instruction starts"),
    ],
)
def test_a_program_that_cannot_be_analysed(run, gcc, tmp_path, code, flags, cause):
    program = gcc(tmp_path / "a program", MAIN % code, *flags)
    assert run(program).stdout == "ran\n"
    assert_refused(run(program, period_ms=5), f"a program .*{cause}")


def test_a_library_at_fault_is_named(run, gcc, tmp_path):
    source = 'int answer(int n) { if (n) asm("int $0x80"); return 0; }'
    library = gcc(tmp_path / "libbare.so", source, "-shared", "-fPIC", "-s")
    program = gcc(tmp_path / "program", "int main() { return answer(0); }", "-xnone", library)
    assert_refused(run(program, period_ms=5), "libbare.so cannot be shuffled: answer")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "is not an x86-64 ELF file"),
        (lambda data: data[:18] + b"\xb7" + data[19:], "is not an x86-64 ELF file"),
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: data[:-100], "is damaged"),
    ],
    ids=["empty", "arm", "half", "cut"],
)
def test_a_damaged_file(run, compiled, tmp_path, change, cause):
    (tmp_path / "damaged").write_bytes(change(compiled("echoes.c").read_bytes()))
    (tmp_path / "damaged").chmod(0o755)
    assert_refused(run(tmp_path / "damaged", period_ms=5), cause)


@pytest.mark.parametrize(
    ("misdeed", "status", "message"),
    [
        ("mmap", 1, "refused executable memory"),
        ("mprotect", 1, "refused executable memory"),
        ("skip", EXIT_REFUSED, "computes where to resume"),
        ("seccomp", EXIT_REFUSED, "the shuffling thread has died"),
    ],
)
def test_at_run_time(run, compiled, misdeed, status, message):
    program = compiled("misdeeds.c")
    assert run(program, misdeed).returncode == 0
    done = run(program, misdeed, period_ms=5)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_a_thread_that_cannot_move_is_told_of_and_the_program_goes_on(run, compiled):
    argv = [compiled("misdeeds.c"), "stall"]
    assert run(*argv).returncode == 0
    command = command_for(argv, Shuffling(period_ms=5))
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as child:
        said = b""
        while b"shuffling is held up" not in said:
            assert select.select([child.stderr], [], [], 120)[0]
            said = child.stderr.readline()
            assert said
        child.stdin.close()
        assert child.wait(120) == 0


def test_a_stopped_process_is_not_held_up(run, compiled):
    done = run(compiled("misdeeds.c"), "stop", period_ms=5)
    assert (done.returncode, done.stderr) == (0, "")


def test_dlopen_fails_for_a_library_that_cannot_be_shuffled(run, gcc, compiled, tmp_path):
    library = gcc(tmp_path / "x.so", UNUSUAL, "-shared")
    argv = [compiled("misdeeds.c", "dynamic"), "dlopen", library]
    assert run(*argv).returncode == 42
    done = run(*argv, period_ms=5)
    assert done.returncode == 1
    assert re.match(f"adelie: refused to load {library}, which .* 32-bit system call", done.stderr)


def test_a_child_that_cannot_be_shuffled_says_so(run, gcc, compiled, tmp_path):
    child = gcc(tmp_path / "child", MAIN % "", "-no-pie")
    done = run(compiled("misdeeds.c"), "exec", child, period_ms=5)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert re.fullmatch(r"adelie: running .*child unprotected: .* is not position.*\n", done.stderr)


def test_a_log_takes_the_messages_of_the_program_and_its_children(adelie, gcc, compiled, tmp_path):
    child, log = gcc(tmp_path / "child", MAIN % "", "-no-pie"), tmp_path / "the log"
    for misdeed in (["exec", child], ["dlopen", gcc(tmp_path / "x.so", UNUSUAL, "-shared")]):
        command = ["--log", log.name, "--", compiled("misdeeds.c", "dynamic"), *misdeed]
        assert "adelie" not in adelie("shuffle", *command, cwd=tmp_path).stderr
    first, second = log.read_text().splitlines()
    assert first.startswith(f"adelie: running {child} unprotected")
    assert second.startswith("adelie: refused to load")


def test_no_message_is_lost_for_want_of_a_log(adelie, compiled, tmp_path):
    log, program = tmp_path / "absent/log", compiled("misdeeds.c", "dynamic")
    refused = adelie("shuffle", "--log", log, "--", program)
    assert refused.returncode == EXIT_REFUSED
    assert f"Cannot write to the log {log}: No such file" in refused.stderr


def test_exec_fails_as_it_would(run, compiled, tmp_path):
    (tmp_path / "bare").write_text("exit 9\n")  # execvp gives this to a shell.
    (tmp_path / "orphan").write_text("#!/absent -x\n")
    for name in ("bare", "orphan"):
        (tmp_path / name).chmod(0o755)
    statuses = {"absent": errno.ENOENT, "orphan": errno.ENOENT, ".": errno.EACCES, "bare": 9}
    for name, status in statuses.items():
        assert (
            run(compiled("misdeeds.c"), "exec", tmp_path / name, period_ms=5).returncode == status
        )


def test_a_crash_can_be_symbolized(run, compiled, functions_named):
    program = compiled("misdeeds.c")
    done = run(program, "crash", period_ms=5, backtrace=True)
    assert done.returncode == -signal.SIGSEGV
    assert functions_named(program, done.stderr)[:3] == ["innermost", "outer", "main"]


def test_the_command_names_its_files_and_its_mistakes(adelie, compiled, tmp_path):
    program = compiled("echoes.c", "dynamic")
    files = adelie("shuffle", "--check", program).stdout.splitlines()
    assert [path.rpartition("/")[2] for path in files] == [
        "echoes",
        "ld-linux-x86-64.so.2",
        "libc.so.6",
        "libgcc_s.so.1",
    ]
    for name, status, cause in [
        ("no-such-program", EXIT_NOT_FOUND, "There is no program"),
        (tmp_path, EXIT_REFUSED, "is not executable"),
    ]:
        done = adelie("shuffle", name)
        assert (done.returncode, cause in done.stderr) == (status, True)
    assert adelie("shuffle", "--period=-1", program).returncode == 2
