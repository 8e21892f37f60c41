# SPDX-License-Identifier: GPL-2.0-only
"""Load and move each of a kernel's modules in a guest, and find out why one fails."""

import re
from dataclasses import dataclass
from enum import StrEnum

from adelie.build.kernel import Kernel
from adelie.core import progress
from adelie.core.errors import GuestError
from adelie.core.paths import data_dir
from adelie.testbed.qemu import QemuTestbed

_AT_HOME = "adelie.stay_home=all"
# nettel writes flash commands here without checking for its board. Keep the kernel image away.
_RESERVED = "memmap=128M$0x20000000"
_TRIAL_SECONDS = 180
_REFUSAL = re.compile(r"^(?:adelie: \S+: (?:refused|cannot run far)|randmod): .*", re.MULTILINE)


class Outcome(StrEnum):
    MOVED = "moved"
    REFUSED = "refused"
    NOT_BUILT = "not built"
    FAILED = "failed"
    CRASHED = "crashed"
    FAILS_AT_HOME = "failed at home too"
    NOT_CONFIGURED = "not configured"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    cause: str = ""

    def matches(self, other: "Verdict") -> bool:
        """Whether they are the same but for numbers, such as a PID or an address."""
        causes = {re.sub(r"\b(0x)?[0-9a-f]+\b", "", verdict.cause) for verdict in (self, other)}
        return self.outcome is other.outcome and len(causes) == 1


def judge(status: int, errors: str, log: str) -> Verdict:
    """From what vms/survey.sh did, and what the kernel logged meanwhile."""
    if status == 0:
        return Verdict(Outcome.MOVED)
    if refusal := _REFUSAL.search(log):
        return Verdict(Outcome.REFUSED, refusal[0])
    return Verdict(Outcome.FAILED, " ".join(errors.split()))


class Trials:
    def __init__(self, testbed: QemuTestbed, kernel: Kernel) -> None:
        testbed.add_kernel(kernel)
        self._testbed = testbed
        self._kernel = kernel.recipe.name
        files = list(kernel.folder.rglob("*.ko"))
        self._names = sorted({file.stem.replace("-", "_") for file in files} - {"randmod"})
        # They are in the initramfs, unpacked from it, copied, and loaded.
        self._memory_mib = 1024 + 4 * (sum(file.stat().st_size for file in files) >> 20)
        self._booted_at_home: bool | None = None

    def _boot(self, at_home: bool) -> None:
        self._testbed.boot(
            self._kernel,
            append=f"{_AT_HOME * at_home} {_RESERVED}",
            qemu_arguments=["-m", str(self._memory_mib)],
        )
        self._script = self._testbed.server.put(data_dir("vms") / "survey.sh")
        self._testbed.check_kernel_log()
        self._booted_at_home = at_home

    def _try(self, name: str, at_home: bool) -> Verdict:
        if self._booted_at_home != at_home:
            self._boot(at_home)
        server = self._testbed.server
        try:
            server.run(["dmesg", "--clear"])
            command = ["sh", self._script, name, *["still"] * at_home]
            done = server.run(command, timeout=_TRIAL_SECONDS)
            log = server.run(["dmesg", "--notime"]).stdout if done.status else ""
            self._testbed.check_kernel_log()
        except GuestError as error:
            self._booted_at_home = None
            progress.note(f"{name}{' at home' * at_home}: {error.cause}\n{error.excerpt}")
            return Verdict(Outcome.CRASHED, error.cause.removesuffix(" Its console:"))
        return judge(done.status, done.stderr, log)

    def run(self) -> dict[str, Verdict]:
        verdicts = {}
        with progress.task("Loading and moving", len(self._names)) as task:
            for name in self._names:
                task.describe(name)
                verdicts[name] = self._try(name, at_home=False)
                task.advance()

        # Many modules need hardware that the guest lacks. That shows without Adelie's alias too.
        doubtful = [
            n for n, v in verdicts.items() if v.outcome in (Outcome.FAILED, Outcome.CRASHED)
        ]
        with progress.task("Trying the failures at home", len(doubtful)) as task:
            for name in doubtful:
                task.describe(name)
                if self._try(name, at_home=True).matches(verdicts[name]):
                    verdicts[name] = Verdict(Outcome.FAILS_AT_HOME, verdicts[name].cause)
                task.advance()
        return verdicts
