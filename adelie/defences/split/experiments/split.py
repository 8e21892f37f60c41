# SPDX-License-Identifier: GPL-2.0-only
"""SPLIT: what Split Kernel costs in code, in system calls, and in serving Apache and SSH."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from adelie.core.errors import AdelieError, CommandError
from adelie.defences.split.twins.image import load_image
from adelie.experiments import httpd
from adelie.experiments.ab import run_ab
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.calls import Calls
from adelie.experiments.programs import parse_counters
from adelie.results.schema import Clock, Point, Variant
from adelie.testbed import Testbed
from adelie.testbed.counter import AS_SERVER

_FOLDER = "/sys/kernel/split"
_SSH_PORT = "2222"
_PAGE_BYTES = 4096
_INBOX = "/tmp/adelie-sshd/inbox"  # As in sshd.sh
_UNUSED_UID = 60999
CLOSING_SECONDS = 2  # The gates stay open for a second after the last binding has gone.
AS_BOUND = ["sh", "-ec", 'echo 1 >/proc/self/split_harden; exec "$@"', "sh"]
# Bound workers stay bound, so each variant gets new ones.
_STOP_APACHE = f"""
[ -e {httpd.PID_FILE} ] || exit 0
kill $(cat {httpd.PID_FILE})
while [ -e {httpd.PID_FILE} ]; do sleep 0.1; done
"""
_WORKERS = f"""
until pids=$(pgrep -u www-data -P $(cat {httpd.PID_FILE})); do sleep 0.1; done 2>/dev/null
for pid in $pids; do cat /proc/$pid/split_harden; done
"""


@cache
def code_kib(vmlinux: Path) -> float:
    """The section's own size would count megabytes of alignment."""
    image = load_image(vmlinux)
    (text,) = (piece for piece in image.pieces if piece.name == ".text")
    functions = {s.start: s.size for s in image.symbols if image.piece_at(s.start) is text}
    return sum(functions.values()) / 1024


def bind(testbed: Testbed, what: Sequence[str]) -> None:
    """Set both lists. `what` may have the servers' `users`, a `stranger`, and the `interface`."""
    uids = "$(id -u www-data) $(id -u sshd)" if "users" in what else ""
    uids += f" {_UNUSED_UID}" if "stranger" in what else ""
    testbed.server.run(f"echo {uids} >{_FOLDER}/hdn_uid_list", check=True)
    names = []
    if "interface" in what:
        addresses = ["ip", "-oneline", "address", "show", "to", testbed.server_address()]
        names = testbed.server.run(addresses, check=True).stdout.split()[1:2]
    script = f'echo "$@" >{_FOLDER}/hdn_napi_if_list'
    testbed.server.run(["sh", "-c", script, "sh", *names], check=True)
    if not what:
        testbed.server.run(["sleep", str(CLOSING_SECONDS)], check=True)


def workers_bound(testbed: Testbed) -> set[bool]:
    return {word == "1" for word in testbed.server.run(_WORKERS, check=True).stdout.split()}


class Split(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._calls = Calls(self.scratch)

    def set_up(self, kernel: str, clock: Clock) -> None:
        server, self._kernel, self._clock = self.testbed.server, kernel, clock
        self._calls.set_up(server)
        if clock == "icount":
            return
        client = self.testbed.client
        self._script = client.put(self.folder / "ssh.sh")
        key = client.run(["sh", self._script, "key"], check=True).stdout
        listen = [self.testbed.server_address(), _SSH_PORT]
        server.run(["sh", server.put(self.folder / "sshd.sh"), *listen, key], check=True)

    def select(self, variant: Variant) -> None:
        """Twins are other code than their functions, so each variant gets a warm-up."""
        server, what = self.testbed.server, str(variant.options.get("bind", "")).split()
        self._through = AS_BOUND if "users" in what else []
        server.run(_STOP_APACHE, check=True)
        if self._kernel == "split":
            bind(self.testbed, what)
        if self._clock == "events":
            httpd.serve(self.testbed, [_PAGE_BYTES], 1, through=AS_SERVER)
        else:
            self._calls.measure(self._clock, through=self._through)
            if self._clock == "icount":
                return
            httpd.serve(self.testbed, [_PAGE_BYTES], self.option("concurrency"))

        if self._kernel == "split" and workers_bound(self.testbed) != {"users" in what}:
            raise AdelieError(
                f"Apache's workers are not bound as '{variant.label}' needs.",
                f"Try {_FOLDER}/hdn_uid_list in `adelie shell --kernel split`.",
            )
        # Whatever goes wrong here will fail the samples too, and be recorded with them.
        with suppress(SampleError, CommandError):
            if self._clock == "wall":
                self._use(seconds=1, logins=1)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        values = self._calls.measure(clock, self.option("batches"), self._through)
        if clock != "icount":
            return values | self._use(self.option("seconds"), self.option("logins"))
        size = code_kib(self.testbed.built(self._kernel).folder / "vmlinux")
        return values | {"entry": values["getppid"], "code": size}

    def make_requests(self, point: Point, count: int) -> None:
        if point["use"] == "apache":
            url = httpd.url(self.testbed, _PAGE_BYTES)
            run_ab(self.testbed.client, url, _PAGE_BYTES, concurrency=1, seconds=0, requests=count)
        elif point["use"] == "login":
            self._ssh("login", count)
        else:
            self._ssh("copy", count * self.option("counted_copy_kib"))

    def counted_requests(self, point: Point) -> int:
        return self.option(f"counted_{point['use']}")

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        uses = self.option("seconds") + self.option("logins") / 2 + self.option("copied_mib") / 3
        return self.option("batches") / 25 + (clock != "icount") * (2 * uses + 2)

    def _use(self, seconds: int, logins: int) -> dict[str, float]:
        """Milliseconds for a request, a login and a copy."""
        client, url = self.testbed.client, httpd.url(self.testbed, _PAGE_BYTES)
        concurrency = self.option("concurrency")
        report = run_ab(client, url, _PAGE_BYTES, concurrency=concurrency, seconds=seconds)
        return {
            "apache": 1000 / report.per_second,
            "login": self._ssh("login", logins) / logins,
            "copy": self._ssh("copy", 1024 * self.option("copied_mib")),
        }

    def _ssh(self, use: str, amount: int) -> float:
        """Milliseconds for so many logins, or for a copy of so many KiB."""
        self.testbed.server.run(["rm", "-f", f"{_INBOX}/copy"], check=True)
        command = ["sh", self._script, use, self.testbed.server_address(), _SSH_PORT, str(amount)]
        timeout = 120 + (amount / 100 if use == "copy" else 30 * amount)
        output = self.testbed.client.run(command, timeout=timeout, check=True).stdout
        return parse_counters(output, ["microseconds"], "ssh.sh")["microseconds"] / 1000


EXPERIMENT = Split
