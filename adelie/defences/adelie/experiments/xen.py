# SPDX-License-Identifier: GPL-2.0-only
"""XEN: Apache in Xen's Dom0, behind a network driver that keeps moving."""

from collections.abc import Sequence
from itertools import pairwise

from adelie.build.workspace import OBJECT_TREE_BYTES
from adelie.defences.adelie.loader import DOM0
from adelie.experiments import httpd
from adelie.experiments.ab import run_ab
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Clock, Point, Variant
from adelie.settings import Settings
from adelie.testbed import Testbed
from adelie.testbed.moving import moving
from adelie.testbed.qemu import CLIENT_KERNEL, QemuTestbed

_KERNEL, _DRIVER = "kaslr-xen", "e1000e"
_FILE_BYTES, _CONCURRENCY, _LOOKS = 8192, 4, 10
_DOM0_FEATURE = 1 << 11  # XENFEAT_dom0


def _check_dom0(testbed: Testbed) -> None:
    files = ["/sys/hypervisor/guest_type", "/sys/hypervisor/properties/features"]
    kind, features = testbed.server.run(["cat", *files], check=True).stdout.split()
    if not int(features, 16) & _DOM0_FEATURE:
        raise SampleError(f"the server is a {kind} guest of Xen, and not its Dom0")


class Xen(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self.testbed.prepare([_KERNEL, CLIENT_KERNEL])

    def set_up(self, kernel: str, clock: Clock) -> None:
        """Each sample boots."""

    def select(self, variant: Variant) -> None:
        self._period_ms = int(variant.options.get("period", 0)) or None

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        with QemuTestbed(Settings(accelerator="tcg")) as testbed:
            for kernel in (_KERNEL, CLIENT_KERNEL):
                testbed.add_kernel(self.testbed.built(kernel))
            testbed.boot(_KERNEL, client=True, method=DOM0)
            _check_dom0(testbed)
            httpd.serve(testbed, [_FILE_BYTES], _CONCURRENCY)
            with moving(testbed.server, [_DRIVER], self._period_ms):
                values = self._serve(testbed)
            testbed.check_kernel_log()
        return values

    def _serve(self, testbed: Testbed) -> dict[str, float]:
        def look() -> str:
            base = f"/sys/module/{_DRIVER}/randmod/base"
            return testbed.server.run(["cat", base], check=True).stdout

        url, requests = httpd.url(testbed, _FILE_BYTES), self.option("requests") // _LOOKS
        bases, served = [look()], 0
        for _ in range(_LOOKS):
            served += run_ab(
                testbed.client,
                url,
                _FILE_BYTES,
                concurrency=_CONCURRENCY,
                seconds=0,
                requests=requests,
            ).requests
            bases.append(look())
        return {"served": served, "changed": 100 * sum(a != b for a, b in pairwise(bases)) / _LOOKS}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 30 + self.option("requests") / 30

    def disk_bytes(self) -> int:
        return OBJECT_TREE_BYTES


EXPERIMENT = Xen
