# SPDX-License-Identifier: GPL-2.0-only
"""BOOT: the time from starting a microVM to its init, and the loader's own time.

The microVMs run on this host, beside an idle server that only tells how QEMU runs guests here.
"""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from adelie.build.initramfs import pack
from adelie.build.kernel import Kernel, build_compressed
from adelie.build.workspace import OBJECT_TREE_BYTES
from adelie.core import process
from adelie.defences.monitor.build import build_monitor
from adelie.defences.monitor.loader import Loader, Method, run_loader
from adelie.defences.monitor.microvm import APPEND, MEMORY_MIB, MicroBoot, run_microvm
from adelie.defences.monitor.phases import COUNTED_PHASES, PHASES
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.programs import compile_static
from adelie.results.schema import Breakdown, Clock, Point, Variant
from adelie.testbed import console

# The phase that each mark begins; see the patch that adds CONFIG_BOOT_MARKS, and init.c.
_BOOTSTRAP = {"S": "set-up", "D": "decompression", "P": "parsing", "R": "relocation"}
_NAMES = {"": "monitor", **_BOOTSTRAP, "K": "kernel"}


def _check_marks(boot: MicroBoot, method: Method) -> None:
    expected = [*(_BOOTSTRAP if method is Method.BZIMAGE else ""), "K", "I"]
    if reports := console.find_reports(boot.console):
        raise SampleError(f"the microVM's kernel reported: {reports[0].headline}")
    if list(boot.marks) != expected:
        raise SampleError(
            f"the microVM gave the marks {''.join(boot.marks)!r}, not {''.join(expected)!r}; "
            f"its last words: {next(filter(None, reversed(boot.console)), 'none')}"
        )


def _between_marks(boot: MicroBoot, totals: Iterable[float]) -> dict[str, float]:
    at = {"": 0.0, **dict(zip(boot.marks, totals, strict=True))}
    return {_NAMES[mark]: at[then] - at[mark] for mark, then in pairwise(at)}


def split_phases(boot: MicroBoot, method: Method) -> dict[str, float]:
    """Milliseconds by phase. They add up to the time from before the loader to init."""
    _check_marks(boot, method)
    return _between_marks(boot, (1000 * seconds for seconds in boot.marks.values()))


def count_phases(boot: MicroBoot, method: Method) -> dict[str, float]:
    """Millions of instructions by phase. Of the monitor's, only the firmware's are the guest's."""
    _check_marks(boot, method)
    if len(boot.counts) != len(boot.marks):
        raise SampleError(f"the plugin saw {len(boot.counts)} of {len(boot.marks)} marks")
    return _between_marks(boot, (totals.instructions / 1e6 for totals in boot.counts))


def _metrics(phases: dict[str, float]) -> dict[str, float]:
    total, bootstrap = sum(phases.values()), sum(phases.get(n, 0) for n in _BOOTSTRAP.values())
    share = 100 * phases["decompression"] / bootstrap if bootstrap else 0
    return {"total": total, "entry": total - phases["kernel"], "decompression": share}


def _method(variant: Variant) -> Method:
    return Method(str(variant.options["method"]))


def _memory(variant: Variant) -> int:
    return int(variant.options.get("memory", MEMORY_MIB))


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
            loader = Loader(kernel, _method(variant), APPEND)
            if scheme := variant.options.get("scheme"):
                loader.file = build_compressed(kernel.recipe, str(scheme))
            self._loaders[kernel.recipe.name, variant.name] = loader

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._accelerator = self.testbed.provenance().accelerator
        self._waiting: dict[tuple[str, str], dict[str, float]] = {}

    def select(self, variant: Variant) -> None:
        self._variant = variant

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        kernel = str(point["kernel"])
        if clock == "icount":
            return self._count(kernel)
        if (kernel, self._variant.name) not in self._waiting:
            self._take_turns(clock, kernel)
        phases = self._phases = self._waiting.pop((kernel, self._variant.name))
        return phases if clock == "native" else _metrics(phases)

    def _count(self, kernel: str) -> dict[str, float]:
        loader = self._loaders[kernel, self._variant.name]
        with self.testbed.server.frozen():  # An idle guest that counts keeps a core busy.
            boot = run_microvm(loader, self._initramfs, "tcg", counted=True)
        self._phases, last = count_phases(boot, _method(self._variant)), boot.counts[-1]
        return _metrics(self._phases) | {"steps": last.steps / 1e6, "exits": last.exits}

    def _take_turns(self, clock: Clock, kernel: str) -> None:
        """A host is slow for seconds at a time, so variants that are close are measured at once."""
        variants = next(series.variants for series in self.plan.series if series.clock == clock)
        if clock == "native":
            once, group, turns = self._load, variants, self.option("loads")
        elif self._variant.options.get("close"):
            group = [variant for variant in variants if variant.options.get("close")]
            once, turns = self._boot, self.option("close_boots")
        else:
            once, group, turns = self._boot, [self._variant], self.option("boots")
        rounds = [[once(kernel, variant) for variant in group] for _ in range(turns)]
        for variant, tries in zip(group, zip(*rounds, strict=True), strict=True):
            self._waiting[kernel, variant.name] = min(tries, key=lambda each: sum(each.values()))

    def _load(self, kernel: str, variant: Variant) -> dict[str, float]:
        options = self._loaders[kernel, variant.name].options
        layout = run_loader(self._program, options, _memory(variant), Path(os.devnull))
        return {"load": layout.load_ns / 1e6}

    def _boot(self, kernel: str, variant: Variant) -> dict[str, float]:
        loader = self._loaders[kernel, variant.name]
        if variant.options.get("cold"):
            _drop_from_page_cache(loader.file)
        else:
            loader.file.read_bytes()
        boot = run_microvm(loader, self._initramfs, self._accelerator, _memory(variant))
        return split_phases(boot, _method(variant))

    def break_down(self, clock: Clock, variant: Variant, point: Point) -> Breakdown:
        whole = COUNTED_PHASES if clock == "icount" else PHASES
        return {} if clock == "native" else {whole: self._phases}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        if clock == "native":
            return self.option("loads") / 30
        if clock == "icount":
            return 4
        return self.option("boots") + self.option("close_boots") / 5

    def disk_bytes(self) -> int:
        return 2 * OBJECT_TREE_BYTES


EXPERIMENT = Boot
