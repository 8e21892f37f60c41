# SPDX-License-Identifier: GPL-2.0-only
"""What cannot be covered is refused, or said to run unprotected."""

import errno
import random
import re
import signal
import subprocess

import pytest

from adelie.defences.shuffler.launch import EXIT_NOT_FOUND, EXIT_REFUSED, Shuffling

pytestmark = pytest.mark.shuffled

MAIN = '#include <stdio.h>\nint main(int n) { if (n > 9) asm("%s"); return puts("ran") < 0; }'


def gcc(path, source, *flags):
    command = ["gcc", "-O2", "-w", "-xc", "-", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def assert_refused(done, cause):
    assert (done.returncode, done.stdout) == (EXIT_REFUSED, "")
    assert re.fullmatch(rf"adelie: .*{cause}.*\nNext: .*\n", done.stderr), done.stderr


@pytest.mark.parametrize(
    ("code", "flags", "cause"),
    [
        ("", ["-s"], "is stripped"),
        ("", ["-no-pie"], "is not position-independent"),
        ("", ["-zexecstack"], "both writable and executable"),
        (".byte 0x06", [], r"main\+\w+ is not an instruction"),
        ("mov %gs:0, %rax", [], "uses the GS register"),
        ("int $0x80", [], "32-bit system call"),
        ("lretq", [], "far or unusual"),
        ("jmp 1f + 1; 1: mov $1, %eax", [], "where no instruction starts"),
    ],
)
def test_a_program_that_cannot_be_analysed(run, tmp_path, code, flags, cause):
    program = gcc(tmp_path / "a program", MAIN % code, *flags)
    assert run(program).stdout == "ran\n"
    assert_refused(run(program, period_ms=5), f"a program .*{cause}")


def test_a_library_at_fault_is_named(run, tmp_path):
    source = "__thread int n; int answer(void) { return n; }"
    library = gcc(tmp_path / "libbare.so", source, "-shared", "-fPIC", "-s")
    program = gcc(tmp_path / "program", "int main() { return answer(); }", "-xnone", library)
    assert_refused(run(program, period_ms=5), "libbare.so is stripped")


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
    assert_refused(run(tmp_path / "damaged", period_ms=5), cause)


def test_the_analysis_never_crashes_on_random_damage(tmp_path):
    source = "void f(int *p) { *p = 0; } void g(int n) { switch (n) { %s } }"
    cases = "".join(
        f'case {n}: asm volatile(".fill {n + 1}, 1, 0x90"); g(n); break;' for n in range(9)
    )
    start = "void _start() { int x __attribute__((cleanup(f))); g(x); } void _Unwind_Resume() {}"
    flags = ["-static-pie", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro"]
    whole = gcc(tmp_path / "small", source % cases + start, *flags).read_bytes()
    prefix = Shuffling().prefix(tmp_path / "small", check=True)
    prefix[2] = str(tmp_path / "plans")
    chance, statuses = random.Random(9), set()
    for _ in range(400):
        data = bytearray(whole)
        for _ in range(chance.choice([1, 3, 20])):
            data[chance.randrange(len(data))] = chance.choice(
                [0, 0x7F, 0xFF, chance.randrange(256)]
            )
        (tmp_path / "small").unlink()
        (tmp_path / "small").write_bytes(data)
        done = subprocess.run([*prefix, "small"], capture_output=True, timeout=60)
        assert done.returncode in (0, EXIT_REFUSED), done.stderr
        statuses.add(done.returncode)
    assert statuses == {0, EXIT_REFUSED}


@pytest.mark.parametrize(
    ("misdeed", "status", "message"),
    [
        ("mmap", 1, "refused executable memory"),
        ("mprotect", 1, "refused executable memory"),
        ("context", EXIT_REFUSED, "switches stacks"),
        ("cancel", EXIT_REFUSED, "cancels a waiting thread"),
        ("skip", EXIT_REFUSED, "computes where to resume"),
        ("stall", 0, "shuffling is held up"),
        ("seccomp", EXIT_REFUSED, "the shuffling thread has died"),
    ],
)
def test_at_run_time(run, compiled, misdeed, status, message):
    program = compiled("misdeeds.c")
    assert run(program, misdeed).returncode == 0
    done = run(program, misdeed, period_ms=5)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_a_stopped_process_is_not_held_up(run, compiled):
    done = run(compiled("misdeeds.c"), "stop", period_ms=5)
    assert (done.returncode, done.stderr) == (0, "")


def test_dlopen_takes_only_a_library_that_was_named(adelie, compiled, tmp_path):
    source = "int answer(void) { return usleep(50000) + 42; }"
    library = gcc(tmp_path / "plugin.so", source, "-shared", "-fPIC")
    command = ["--period=5", "--", compiled("misdeeds.c", "dynamic"), "dlopen", library]
    refused = adelie("shuffle", *command)
    assert refused.returncode == 1
    assert f"refused to load {library}" in refused.stderr
    allowed = adelie("shuffle", "--with", library, *command)
    assert (allowed.returncode, allowed.stderr) == (42, "")


def test_a_child_that_cannot_be_shuffled_says_so(run, compiled, tmp_path):
    child = gcc(tmp_path / "child", MAIN % "", "-s")
    done = run(compiled("misdeeds.c"), "exec", child, period_ms=5)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert re.fullmatch(r"adelie: running .*child unprotected: .* is stripped.*\n", done.stderr)


def test_a_log_takes_the_messages_of_the_program_and_its_children(adelie, compiled, tmp_path):
    child, log = gcc(tmp_path / "child", MAIN % "", "-s"), tmp_path / "the log"
    for misdeed in (["exec", child], ["dlopen", gcc(tmp_path / "x.so", "", "-shared")]):
        command = ["--log", log.name, "--", compiled("misdeeds.c", "dynamic"), *misdeed]
        assert "adelie" not in adelie("shuffle", *command, cwd=tmp_path).stderr
    first, second = log.read_text().splitlines()
    assert first.startswith(f"adelie: running {child} unprotected")
    assert second.startswith("adelie: refused to load")


def test_no_message_is_lost_for_want_of_a_log(adelie, run, compiled, tmp_path):
    log, program = tmp_path / "absent/log", compiled("misdeeds.c", "dynamic")
    refused = adelie("shuffle", "--log", log, "--", program)
    assert refused.returncode == EXIT_REFUSED
    assert f"Cannot write to the log {log}: No such file" in refused.stderr

    child, library = gcc(tmp_path / "child", MAIN % "", "-s"), gcc(tmp_path / "x.so", "", "-shared")
    assert "unprotected" in run(program, "exec", child, log=log).stderr
    assert "refused to load" in run(program, "dlopen", library, log=log).stderr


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


def test_a_crash_can_be_symbolized(run, compiled):
    program = compiled("misdeeds.c")
    done = run(program, "crash", period_ms=5, backtrace=True)
    assert done.returncode == -signal.SIGSEGV
    addresses = re.findall(rf"#\d+ {program} (0x\w+)", done.stderr)
    names = run("addr2line", "-f", "-e", program, *addresses).stdout.splitlines()[::2]
    assert names[:3] == ["innermost", "outer", "main"]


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
