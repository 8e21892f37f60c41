# SPDX-License-Identifier: GPL-2.0-only
"""One kernel's runs of one suite. Each is kept as a file, so a later command goes on from there."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self
from urllib.parse import quote

from adelie.build.image import build_image
from adelie.build.kernel import Kernel
from adelie.core import cache
from adelie.core.errors import AdelieError, GuestError
from adelie.defences.adelie.suites.suite import FAIL, MOUNTED, PACKAGES, PASS, SKIP, Series, Suite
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
_SERIES_LENGTH = 20
# It ends with the command, or when that has finished no line for so many seconds.
_WATCH = f"""cd {MOUNTED}; exec 3< <(sh -c "$1" 2>&1 </dev/null)
while IFS= read -r -t "$2" -u 3 line || {{ status=$?; false; }}; do printf '%s\\n' "$line"; done
printf '%s' "$line"; [ "$status" -le 128 ]"""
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


def _with_kernels_word(
    outcome: str, output: str, log: Sequence[str], still: str
) -> tuple[str, str]:
    if console.find_reports(log):
        outcome += ", and the kernel reported trouble"
    if still:
        outcome += f", and {still.partition('/')[0]} did not move"
    return outcome, "\n".join([output, "The kernel's log:", *log, still])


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
        side = f"{period_ms}ms" if period_ms else "vanilla"
        self.folder = out / suite.name / f"{side}-{settings.server_cpus}cpu-{key}"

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
        outcome, text = _with_kernels_word(outcome, output, log, still)
        # What went wrong may have left mounts, devices or processes behind.
        self._is_up = outcome in (PASS, SKIP)
        return outcome, text

    def _run_series(
        self, series: Series, tests: Sequence[str], seconds: int
    ) -> dict[str, tuple[str, str]]:
        """Of the first test, and of as many more as get to run."""
        server = self._testbed.server
        command = ["bash", "-c", _WATCH, "bash", series.command(tests), str(seconds)]
        try:
            done = server.run(command, timeout=len(tests) * seconds + 60)
            log = "\n".join(server.take_log())
            still = server.run(_STILL).stdout if self._period_ms else ""
        except GuestError as error:
            self._is_up = False
            return {tests[0]: ("crash", f"In one of {tests}: {error.cause}\n{error.excerpt}")}

        found = {tests[0]: (FAIL, done.stdout)} | series.split(done.stdout)
        *_, last = found
        if done.status:
            found[last] = (TIMEOUT, found[last][1])
        before, *logs = log.split(series.marker)
        for index, (name, (outcome, text)) in enumerate(found.items()):
            own = [before] * (index == 0) + [part for part in logs if part.startswith(f"{name} ")]
            lines = "\n".join(own).splitlines()
            found[name] = _with_kernels_word(outcome, text, lines, still * (name == last))
        self._is_up = all(outcome in (PASS, SKIP) for outcome, _ in found.values())
        return found

    def outcomes(self, tests: Sequence[str], attempt: int, seconds: int) -> Iterator[str]:
        """Of this attempt at each test, which is made now if it has not been."""
        for index, test in enumerate(tests):
            if not self._file(test, attempt).exists():
                if not self._is_up:
                    self._boot()
                if self._suite.series and not attempt:
                    due = [each for each in tests[index:] if not self._file(each, 0).exists()]
                    found = self._run_series(self._suite.series, due[:_SERIES_LENGTH], seconds)
                else:
                    found = {test: self._run(self._suite.tests[test], seconds)}
                for name, (outcome, text) in found.items():
                    record = f"{outcome}\n\n{text}".encode()
                    cache.write_atomically(self._file(name, attempt), record)
            yield self._file(test, attempt).read_text(errors="replace").partition("\n")[0]
