# SPDX-License-Identifier: GPL-2.0-only
"""The drgn helper, on the dump of a kernel that panicked in moving code."""

import re
import socket
import subprocess
import sys

import pytest
from qemu.qmp.legacy import QEMUMonitorProtocol

from adelie.core.paths import data_dir
from adelie.testbed import open_testbed

from .server import eventually
from .test_tracing import GRAPH, RETURNS
from .tracing import KERNEL, MODULE, TRACED, Traced

pytestmark = [pytest.mark.vm, pytest.mark.slow]

HELPER = data_dir("kernel-src") / "tools/adelie_drgn.py"


def names(text):
    return re.findall(r"^(?:\[<0>\] |  )(\w+)[\w.]*\+0x", text.replace("_after_hwframe", ""), re.M)


@pytest.mark.parametrize(
    ("cpu", "boot"), [("max", "bzimage"), ("EPYC-Milan", "monitor-fgkaslr")], ids=["far", "near"]
)
def test_backtraces_from_a_dump(settings, tmp_path, cpu, boot):
    port, dump = tmp_path / "qmp", tmp_path / "vmcore"
    qemu = ["-cpu", cpu, "-device", "vmcoreinfo", "-qmp", f"unix:{port},server=on,wait=off"]
    qemu.append("-no-shutdown")
    with open_testbed(settings.model_copy(update={"accelerator": "tcg"})) as testbed:
        server = Traced(testbed, append="adelie.move=all:1", qemu=qemu, boot=boot)
        vmlinux = testbed.built(KERNEL).folder / "vmlinux"
        server.tracefs(f"{GRAPH}; {RETURNS}".replace("'*:mod:adelie_traced' ", "traced_outer "))
        server.tracefs("echo 0 >events/kprobes/a/enable; echo 0 >events/kprobes/c/enable")
        sleeper = server.sh(
            f"sh -c 'echo 600000 >{TRACED}/sleep' >/dev/null 2>&1 & echo $!"
        ).strip()
        eventually(lambda: "msleep" in server.sh(f"cat /proc/{sleeper}/stack"))
        journal = server.sh("pgrep jbd2/").split()[0]
        server.sh("sync; sleep 1")
        live = {pid: names(server.sh(f"cat /proc/{pid}/stack")) for pid in (sleeper, journal)}
        assert server.randmod("moves", MODULE) > 10

        script = f"sh -c 'sleep 2; echo 1 >{TRACED}/crash' >/dev/null 2>&1 & echo $!"
        crasher = server.sh(script).strip()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(port))
            with QEMUMonitorProtocol(connection) as monitor:
                monitor.connect()
                eventually(lambda: monitor.cmd("query-status")["status"] == "shutdown", 120)
                monitor.cmd("dump-guest-memory", paging=False, protocol=f"file:{dump}")

    def drgn(*arguments):
        command = [
            sys.executable,
            "-m",
            "drgn",
            "-q",
            "--no-default-symbols",
            "-c",
            dump,
            "-s",
            vmlinux,
        ]
        return subprocess.run([*command, *arguments], capture_output=True, text=True)

    def backtrace(pid):
        done = drgn(HELPER, pid)
        assert (done.returncode, "ends early" in done.stdout) == (0, False), done
        return names(done.stdout)

    assert "kjournald2" in live[journal]
    for pid, frames in live.items():
        # /proc leaves out the scheduler's own.
        assert backtrace(pid)[-len(frames) :] == frames

    crashed = backtrace(crasher)
    ours = ["panic", "traced_gives_up", "traced_interrupt", "traced_waits", "crash_set"]
    assert [name for name in crashed if name in ours] == ours
    assert crashed[-1] == "entry_SYSCALL_64"

    assert "ends early" not in drgn(HELPER).stdout
    assert "has no task '99999'" in drgn(HELPER, "99999").stderr
    alone = drgn("-e", f"print(prog.stack_trace({sleeper}))").stdout
    assert ("schedule" in alone, "traced_outer" in alone) == (True, False)
