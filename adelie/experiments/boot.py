# SPDX-License-Identifier: GPL-2.0-only
"""BOOT: the time from starting a microVM to its init, and the loader's own time.

The microVMs run on this host, beside an idle server that only tells how QEMU runs guests here.
"""

import os
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from adelie import process
from adelie.build.initramfs import pack
from adelie.build.kernel import Kernel, build_compressed
from adelie.build.monitor import build_monitor
from adelie.build.workspace import OBJECT_TREE_BYTES
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.programs import compile_static
from adelie.results.schema import PHASES, Breakdown, Clock, Point, Variant
from adelie.testbed import console
from adelie.testbed.loader import Loader, Method, run_loader
from adelie.testbed.microvm import APPEND, MEMORY_MIB, MicroBoot, run_microvm

# The phase that each mark begins; see the patch that adds CONFIG_BOOT_MARKS, and init.c.
_BOOTSTRAP = {"S": "set-up", "D": "decompression", "P": "parsing", "R": "relocation"}
_NAMES = {"": "monitor", **_BOOTSTRAP, "K": "kernel"}


def split_phases(boot: MicroBoot, method: Method) -> dict[str, float]:
    """Milliseconds by phase. They add up to the time from before the loader to init."""
    expected = [*(_BOOTSTRAP if method is Method.BZIMAGE else ""), "K", "I"]
    if reports := console.find_reports(boot.console):
        raise SampleError(f"the microVM's kernel reported: {reports[0].headline}")
    if list(boot.marks) != expected:
        raise SampleError(
            f"the microVM gave the marks {''.join(boot.marks)!r}, not {''.join(expected)!r}; "
            f"its last words: {next(filter(None, reversed(boot.console)), 'none')}"
        )
    times = {"": 0.0, **boot.marks}
    return {_NAMES[mark]: 1000 * (times[then] - times[mark]) for mark, then in pairwise(times)}


def _drop_from_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Boot(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        names = [str(point["kernel"]) for point in self.plan.points()]
        self.testbed.prepare(names)
        self._program = build_monitor()
        self._loaders: dict[tuple[str, str], Loader] = {}
        built = map(self.testbed.built, names)
        process.side_by_side([partial(self._prepare_loaders, kernel) for kernel in built])

        root = self.scratch / "microvm"
        root.mkdir()
        compile_static(self.folder / "init.c", root)
        self._initramfs = pack(root, self.scratch / "microvm.cpio")

    def _prepare_loaders(self, kernel: Kernel) -> None:
        for variant in (variant for series in self.plan.series for variant in series.variants):
            loader = Loader(kernel, Method(str(variant.options["method"])), APPEND)
            if scheme := variant.options.get("scheme"):
                loader.file = build_compressed(kernel.recipe, str(scheme))
            self._loaders[kernel.recipe.name, variant.name] = loader

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._accelerator = self.testbed.provenance().accelerator

    def select(self, variant: Variant) -> None:
        self._variant = variant

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        options = self._variant.options
        loader = self._loaders[str(point["kernel"]), self._variant.name]
        memory = int(options.get("memory", MEMORY_MIB))
        if clock == "native":
            load = partial(run_loader, self._program, loader.options, memory, Path(os.devnull))
            return {"load": min(load().load_ns for _ in range(self.option("loads"))) / 1e6}

        boots = []
        for _ in range(self.option("close_boots" if options.get("close") else "boots")):
            if options.get("cold"):
                _drop_from_page_cache(loader.file)
            else:
                loader.file.read_bytes()
            boot = run_microvm(loader, self._initramfs, self._accelerator, memory)
            boots.append(split_phases(boot, Method(str(options["method"]))))
        phases = self._phases = min(boots, key=lambda each: sum(each.values()))
        bootstrap = sum(phases.get(name, 0) for name in _BOOTSTRAP.values())
        share = 100 * phases["decompression"] / bootstrap if bootstrap else 0
        return {"total": sum(phases.values()), "decompression": share}

    def break_down(self, clock: Clock, variant: Variant, point: Point) -> Breakdown:
        return {} if clock == "native" else {PHASES: self._phases}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        if clock == "native":
            return self.option("loads") / 30
        return self.option("boots") + self.option("close_boots") / 5

    def disk_bytes(self) -> int:
        return 2 * OBJECT_TREE_BYTES


EXPERIMENT = Boot
