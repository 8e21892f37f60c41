# SPDX-License-Identifier: GPL-2.0-only
"""`adelie module`, `exec` and `shell` as a user runs them. Each boot checks several things."""

import os
import pty
import select
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = pytest.mark.vm

EXEC = ("exec", "--kernel", "vanilla")


@pytest.fixture(scope="module")
def faulty(adelie, tmp_path_factory):
    folder = tmp_path_factory.mktemp("module") / "my driver"
    shutil.copytree(Path(__file__).with_name("faulty"), folder)
    done = adelie("module", folder, "--kernel", "vanilla")
    assert done.stdout == f"{folder}/faulty.ko\n", done.stderr
    return folder / "faulty.ko"


@pytest.fixture
def provoke(adelie, faulty):
    def run(how, *options):
        return adelie(*EXEC, "--copy", faulty, *options, "--", "insmod", "faulty.ko", f"how={how}")

    return run


def test_arguments_streams_and_status_pass_through_unchanged(adelie):
    data = bytes(range(256)) * 2000
    command = ["sh", "-c", 'cat; printf "<%s>" "$@" >&2; exit 42', "sh", "a  b", "", "$HOME", "--x"]
    done = adelie(*EXEC, "--", *command, input=data, text=False)
    assert (done.returncode, done.stdout) == (42, data)
    assert done.stderr.endswith(b"<a  b><><$HOME><--x>")


def test_options_reach_qemu_and_the_kernel(adelie):
    options = ["--icount", "--append", "no5lvl", "--qemu=-cpu", "--qemu=EPYC-Milan"]
    files = "/sys/module/nvme_core/parameters/io_timeout /proc/cmdline /proc/cpuinfo"
    done = adelie(*EXEC, *options, "--", f"nproc; cat {files}")
    assert done.stdout.startswith("1\n1000000\n"), done.stderr
    assert " no5lvl\n" in done.stdout
    assert "EPYC-Milan" in done.stdout


def test_a_bad_qemu_argument_is_quoted(adelie):
    done = adelie(*EXEC, "--qemu=-no-such-option", "--", "true")
    assert done.returncode == 125
    assert "-no-such-option: invalid option" in done.stderr


def test_a_module_that_does_not_compile_is_named_by_its_own_path(adelie, faulty, tmp_path):
    broken = shutil.copytree(faulty.parent, tmp_path / "broken driver")
    (broken / "faulty.c").write_text("#error unfinished\n")
    done = adelie("module", broken, "--kernel", "vanilla")
    assert done.returncode == 1
    assert f"{broken}/faulty.c:1:2: error: #error unfinished" in done.stderr


def test_a_warning_fails_a_command_that_succeeded(provoke):
    done = provoke("warn")
    assert done.returncode == 125
    assert "faulty: asked to warn" in done.stderr


def test_an_expected_oops_leaves_the_status_to_the_command(provoke):
    done = provoke("oops", "--expect", "NULL pointer", "--expect", r"faulty_init\+")
    assert done.returncode == 128 + signal.SIGKILL, done.stderr


def test_an_expected_report_has_to_appear(provoke):
    done = provoke("well", "--expect", "asked to warn")
    assert done.returncode == 125
    assert "did not log the expected 'asked to warn'" in done.stderr


def test_a_panic_fails_with_the_console_unless_it_is_expected(provoke):
    done = provoke("panic")
    assert done.returncode == 125
    assert "The server panicked" in done.stderr
    assert "Kernel panic - not syncing: faulty: asked to panic" in done.stderr
    assert provoke("panic", "--expect", "asked to panic").returncode == 0


@pytest.mark.slow
def test_a_hang_fails_with_a_backtrace_of_where(provoke):
    done = provoke("hang", "--timeout", "0")
    assert done.returncode == 125
    assert "The server hung" in done.stderr
    assert "[faulty]" in done.stderr


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def test_simultaneous_runs_work_and_no_signal_leaves_qemu_behind(adelie_command):
    command = [*adelie_command, *EXEC, "--", "echo up; sleep 300"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with ExitStack() as stack:
        runs = {}
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            # A job that was started in the background inherits an ignored SIGINT.
            run = subprocess.Popen(["env", "--default-signal=INT", *command], **pipes)
            runs[number] = stack.enter_context(run)
            stack.callback(run.kill)

        for number, run in runs.items():
            assert run.stdout.readline() == b"up\n"
            (qemu,) = map(os.pidfd_open, children(run.pid))
            stack.callback(os.close, qemu)
            run.send_signal(number)
            assert b"Traceback" not in run.communicate(timeout=120)[1]
            assert run.returncode == (-number if number == signal.SIGKILL else 130)
            assert select.select([qemu], [], [], 120)[0], "QEMU is still running"


def test_the_shell_has_a_terminal(adelie_command):
    keyboard, terminal = pty.openpty()
    command = [*adelie_command, "shell", "--kernel", "vanilla", "--timeout", "120"]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as shell:
        os.write(keyboard, b"tty; exit 3\n")
        screen = shell.stdout.read()
    os.close(keyboard)
    os.close(terminal)
    assert b"/dev/pts/0" in screen
    assert shell.returncode == 3
