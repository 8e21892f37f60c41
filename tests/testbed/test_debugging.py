# SPDX-License-Identifier: GPL-2.0-only
"""`adelie exec --dry-run` and `--gdb`, used as their output says."""

import os
import shlex
import signal
import stat
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.vm


@pytest.mark.parametrize("boot", ["bzimage", "monitor-kaslr"])
def test_the_printed_line_boots_the_same_server(adelie, tmp_path, boot):
    append = "words='with a space' $(kept)"
    done = adelie("exec", "--dry-run", "--boot", boot, "--cpus", 1, "--append", append)
    assert done.returncode == 0, done.stderr
    (line,) = done.stdout.splitlines()

    options = {"cwd": tmp_path, "text": True, "errors": "replace", "start_new_session": True}
    console = []
    with subprocess.Popen(
        ["timeout", "300", "sh", "-c", line], stdout=subprocess.PIPE, **options
    ) as run:
        try:
            for printed in run.stdout:
                console.append(printed)
                if "mounted filesystem" in printed:
                    break
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    assert "mounted filesystem" in console[-1]
    assert any(printed.rstrip().endswith(f"oops=panic {append}") for printed in console)


@pytest.mark.parametrize("boot", ["bzimage", "monitor-kaslr"])
def test_gdb_stops_the_kernel_at_a_symbol(adelie_command, boot):
    command = [*adelie_command, "exec", "--gdb", "--boot", boot, "--timeout", "0.001", "--"]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    script = "grep ' start_kernel$' /proc/kallsyms"
    with subprocess.Popen([*command, script], text=True, **streams) as run:
        try:
            gdb = shlex.split(next(line for line in run.stderr if line.startswith("    gdb ")))
            folder = Path(gdb[-1]).parent
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            steps = ["hbreak start_kernel", "continue", "info symbol $pc", "p/x &start_kernel"]
            gdb += ["-batch", *(word for step in steps for word in ("-ex", step))]
            seen = subprocess.run(gdb, capture_output=True, text=True, timeout=300, check=True)
            output, errors = run.communicate(timeout=300)
        finally:
            run.kill()
    assert run.returncode == 0, errors
    assert "\nstart_kernel " in seen.stdout
    assert f"= 0x{output.split()[0]}\n" in seen.stdout
    assert not folder.exists()
