# SPDX-License-Identifier: GPL-2.0-only
"""One kernel's runs of one suite. Each is kept as a file, so a later command goes on from there."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Self
from urllib.parse import quote

from adelie.build.image import build_image
from adelie.build.kernel import Kernel
from adelie.core import cache
from adelie.core.errors import AdelieError, GuestError
from adelie.defences.adelie.suites.suite import MOUNTED, PACKAGES, Suite
from adelie.settings import Settings
from adelie.testbed import console
from adelie.testbed.qemu import QemuTestbed
from adelie.tools import tools
from adelie.tools.unpack import unpack

TIMEOUT = "timeout"

_DISK_BYTES = 6 * cache.GIB  # Sparse. Several of xfstests need five.
_SET_UP_SECONDS = 900
_TIMED_OUT = (124, 137)  # timeout(1)'s statuses
_LOGGED_BYTES = 1 << 20
# The emulator does string instructions a byte at a time.
_QUICK_CPU = ("-cpu", "max,-erms,-fsrm,-fsrs,-fzrm,-fsrc")
_MOUNT = f"""set -e
modprobe virtio_blk
while [ ! -e /dev/vdc ]; do sleep 0.1; done
mkdir {MOUNTED} && mount /dev/vda {MOUNTED}
[ ! -d {MOUNTED}/headers ] || ln -s {MOUNTED}/headers/usr/src/* /usr/src
mount -t cgroup2 none /sys/fs/cgroup
ln -s bash /usr/bin/sh.new && mv /usr/bin/sh.new /usr/bin/sh
for name in iptables ip6tables ebtables; do
    for suffix in '' -save -restore; do ln -s xtables-nft-multi /usr/sbin/$name$suffix; done
done
ln -s nc.openbsd /usr/bin/nc
echo 'tcpdump:*:997:997::/:/usr/sbin/nologin' >>/etc/passwd"""
_STILL = """cd /sys/module && grep -HvE '^(moving|dormant|stalled|loading)' */randmod/state |
    grep -v 'where a wrapper may not'"""


def _headers(package: Path) -> list[Path]:
    """The packages beside a kernel's that modules are built with."""
    version = "".join(package.name.split("_")[1:2])
    found = [*package.parent.glob("linux-headers-[0-9]*"), *package.parent.glob("linux-kbuild-*")]
    if not (found := [each for each in found if each.name.split("_")[1:2] == [version]]):
        raise AdelieError(
            f"The suite `modules` needs the headers of {package.name}.",
            "Put their packages in the same folder, or name the other suites.",
        )
    return found


class Side:
    def __init__(
        self, settings: Settings, suite: Suite, kernel: Kernel, period_ms: int | None, out: Path
    ) -> None:
        """With no period, this is vanilla."""
        self._suite, self._kernel, self._period_ms = suite, kernel, period_ms
        self._testbed = QemuTestbed(settings, build_image(PACKAGES))
        self._testbed.add_kernel(kernel)
        self._stack = ExitStack()
        self._disks: list[str] = []
        self._is_up = False
        key = cache.digest(kernel.folder.name, suite.files.name, suite.set_up)[:8]
        self.folder = out / suite.name / f"{f'{period_ms}ms' if period_ms else 'vanilla'}-{key}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._testbed.stop()

    def _file(self, test: str, attempt: int) -> Path:
        return self.folder / f"{quote(test.replace('/', '-'), safe='(),')}.{attempt + 1}.log"

    def _make_disks(self) -> list[str]:
        work = self._stack.enter_context(cache.scratch())
        make = tools().run
        make(["cp", "-R", self._suite.files, work / "top"], failure="Cannot copy the tests.")
        if self._suite.needs_headers:
            unpack(_headers(Path(self._kernel.name)), work / "top/headers")
        command = ["mke2fs", "-qt", "ext4", "-d", str(work / "top"), str(work / "tests"), "4G"]
        make(command, failure="Cannot make the tests' disk.")
        cache.remove(work / "top")
        with (work / "empty").open("wb") as file:
            file.truncate(_DISK_BYTES)
        drive = "file={},format=raw,if=virtio,snapshot=on,discard=on"
        paths = (str(work / name).replace(",", ",,") for name in ("tests", "empty", "empty"))
        return [word for path in paths for word in ("-drive", drive.format(path))]

    def _boot(self) -> None:
        self._disks = self._disks or self._make_disks()
        append = f"adelie.move=all:{self._period_ms}" if self._period_ms else ""
        cpu = _QUICK_CPU if self._testbed.accelerator() == "tcg" else ()
        self._testbed.boot(self._kernel.name, append=append, qemu_arguments=[*cpu, *self._disks])
        for script in (_MOUNT, f"cd {MOUNTED}\n{self._suite.set_up}"):
            self._testbed.server.run(script, timeout=_SET_UP_SECONDS, check=True)
        self._is_up = True

    def _run(self, test: str, seconds: int) -> tuple[str, str]:
        server = self._testbed.server
        # Not a pipe, which a process that the test leaves behind would hold open
        script = f'cd {MOUNTED}; timeout -k 10 {seconds} sh -c "$1" >/work/output 2>&1; echo $?'
        try:
            status = int(server.run(["sh", "-c", script, "sh", test], timeout=seconds + 60).stdout)
            output = server.run(f"tail -c {_LOGGED_BYTES} /work/output").stdout
            log = server.take_log()
            still = server.run(_STILL).stdout if self._period_ms else ""
        except GuestError as error:
            self._is_up = False
            return "crash", f"{error.cause}\n{error.excerpt}"

        outcome = TIMEOUT if status in _TIMED_OUT else self._suite.judge(status, output)
        if reports := console.find_reports(log):
            outcome += ", and the kernel reported trouble"
        if still:
            outcome += f", and {still.partition('/')[0]} did not move"
        # What went wrong may have left mounts, devices or processes behind.
        self._is_up = not (reports or still) and bool(re.match("pass|skip", outcome))
        return outcome, "\n".join([output, "The kernel's log:", *log, still])

    def outcome(self, test: str, attempt: int, seconds: int) -> str:
        """Of this attempt at a test, which is made now if it has not been."""
        file = self._file(test, attempt)
        if not file.exists():
            if not self._is_up:
                self._boot()
            outcome, log = self._run(self._suite.tests[test], seconds)
            cache.write_atomically(file, f"{outcome}\n\n{log}".encode())
        return file.read_text(errors="replace").partition("\n")[0]
