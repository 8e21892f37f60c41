# SPDX-License-Identifier: GPL-2.0-only
"""Everything that determines a kernel, read once and held in memory."""

from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from adelie.build import files, kconfig
from adelie.build.files import File
from adelie.build.source import Source, find_source
from adelie.core import cache, process
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.settings import Settings, closest


@dataclass(frozen=True)
class Flavour:
    fragments: tuple[str, ...]
    patched: bool
    """With Adelie's patches and overlay."""
    movable: bool = True
    """MOVABLE_MODULES chooses what can move. Otherwise its fragments do."""
    companion: str = ""
    """The defence whose patches and overlay it has instead."""
    serves: bool = True
    """It has the drivers that the server needs."""


KERNELS = {
    "vanilla": Flavour(("base", "vanilla"), patched=False),
    "kaslr": Flavour(("base", "kaslr"), patched=True),
    "pic": Flavour(("base", "kaslr", "pic"), patched=True, movable=False),
    "kaslr-debug": Flavour(("base", "kaslr", "debug"), patched=True, movable=False),
    "fgkaslr": Flavour(("base", "fgkaslr"), patched=False, companion="fgkaslr"),
    "fgkaslr-small": Flavour(
        ("fgkaslr", "small"), patched=False, companion="fgkaslr", serves=False
    ),
    "unsplit": Flavour(("base", "unsplit"), patched=False),
    "split": Flavour(("base", "unsplit", "split"), patched=False, companion="split"),
    "hardened": Flavour(("base", "unsplit", "hardened"), patched=False, companion="split"),
    "split-small": Flavour(
        ("small", "unsplit", "split", "split-small"), patched=False, companion="split", serves=False
    ),
}
DEFAULT_MOVABLE = "e1000 e1000e ena nvme nvme-core xhci-hcd xhci-pci fuse ext4 jbd2"
PLUGIN_FOLDER = "scripts/gcc-plugins"
REWRITER = "split_rewriter"
_SHARED_HEADER = "arch/x86/include/asm/text-poke-tcg.h"


@dataclass(frozen=True)
class Compiler:
    version: str
    identity: str

    @classmethod
    def installed(cls) -> "Compiler":
        version = process.output("gcc", "--version").partition("\n")[0]
        # A plugin fits one build of cc1, which two packages of the same version need not share.
        cc1 = Path(process.output("gcc", "-print-prog-name=cc1"))
        build = f"{cc1.stat().st_size} {cc1.stat().st_mtime_ns}" if cc1.is_file() else ""
        return cls(version, cache.digest(version, build, process.output("ld", "--version")))


@dataclass(frozen=True)
class Recipe:
    name: str
    source: Source
    compiler: Compiler
    options: dict[str, kconfig.Option]
    patched: bool
    series: dict[str, File]
    overlay: dict[str, File]
    """New files by their path in the kernel tree, the plugin's included."""
    required_modules: tuple[str, ...]
    defaults: dict[str, kconfig.Option] = field(default_factory=dict)
    """A whole configuration under `options`. Kconfig may drop these."""
    keep_going: bool = False
    """Have one build find every module that does not compile."""
    only: dict[Path, str] | None = None
    """Build no kernel, and just these modules, each if its option survives."""

    @property
    def has_twins(self) -> bool:
        option = self.options.get("CONFIG_SPLIT_KERNEL")
        return option is not None and option.value == "y"

    @cached_property
    def key(self) -> str:
        return cache.digest(
            self.source.fingerprint,
            self.compiler.identity,
            kconfig.render(self.defaults) + kconfig.render(self.options),
            files.digest(self.series),
            files.digest(self.overlay),
            *self.required_modules,
            *([] if self.only is None else ["only:", *map(str, sorted(self.only))]),
        )


def check_kernel_name(name: str) -> None:
    if name not in KERNELS:
        guess = closest(name, KERNELS)
        hint = f"Did you mean {guess}? " if guess else ""
        raise AdelieError(
            f"There is no kernel called {name!r}.", f"{hint}The kernels are {', '.join(KERNELS)}."
        )


def _top_level(folder: Path, *globs: str) -> dict[str, File]:
    return {
        name: file
        for name, file in files.snapshot(folder).items()
        if "/" not in name and any(fnmatch(name, glob) for glob in globs)
    }


def _movable_option(extra: list[str]) -> kconfig.Option:
    names = dict.fromkeys([*DEFAULT_MOVABLE.split(), *extra])
    return kconfig.Option('"all"' if "all" in names else f'"{" ".join(names)}"', "MOVABLE_MODULES")


def read_fragment(name: str) -> dict[str, kconfig.Option]:
    path = f"configs/{name}.config"
    text = (data_dir("kernel-src") / path).read_text(encoding="utf-8-sig", errors="replace")
    return kconfig.parse(text, f"kernel-src/{path}")


def read_series(companion: str = "") -> dict[str, File]:
    return _top_level(data_dir("kernel-src") / "patches" / companion, "*.patch")


def read_overlay() -> dict[str, File]:
    plugin = _top_level(data_dir("plugin"), "*.c", "*.cc", "*.h")
    overlay = files.snapshot(data_dir("kernel-src") / "overlay")
    return overlay | {f"{PLUGIN_FOLDER}/{path}": file for path, file in plugin.items()}


def _split_overlay() -> dict[str, File]:
    rewriter = files.snapshot(data_dir("plugin") / REWRITER)
    overlay = files.snapshot(data_dir("kernel-src") / "overlay-split")
    return overlay | {f"scripts/{REWRITER}/{path}": file for path, file in rewriter.items()}


def _refuse_combination(name: str, options: dict[str, kconfig.Option]) -> None:
    enabled = {key for key, option in options.items() if option.value != "n"}
    if "CONFIG_ADELIE" in enabled and enabled & {"CONFIG_SPLIT_KERNEL", "CONFIG_SPLIT_HARDENING"}:
        raise AdelieError(
            f"The {name} kernel would have both Adelie and Split Kernel, which cannot be combined.",
            "Take the option out of EXTRA_KCONFIG, and build `kaslr` and `split` as two kernels. "
            "docs/split.md says why.",
        )


def read_recipe(name: str, settings: Settings) -> Recipe:
    check_kernel_name(name)
    return flavoured_recipe(name, KERNELS[name], settings)


def flavoured_recipe(name: str, flavour: Flavour, settings: Settings) -> Recipe:
    layers = [read_fragment(fragment) for fragment in flavour.fragments]

    series, overlay, required = {}, {}, []
    if flavour.patched and flavour.movable:
        layers.append({"CONFIG_ADELIE_MOVABLE_MODULES": _movable_option(settings.movable_modules)})
        required = [module for module in settings.movable_modules if module != "all"]
    if flavour.patched:
        series, overlay = read_series(), read_overlay()
    elif flavour.companion:
        series = read_series(flavour.companion)
        overlay = _split_overlay() if flavour.companion == "split" else {}
        overlay[_SHARED_HEADER] = File.read(data_dir("kernel-src") / "overlay" / _SHARED_HEADER)
    if flavour.serves:
        layers.append(kconfig.parse("\n".join(settings.extra_kconfig), "EXTRA_KCONFIG"))
    options = kconfig.merge(*layers)
    _refuse_combination(name, options)

    return Recipe(
        name=name,
        source=find_source(settings.kernel_source),
        compiler=Compiler.installed(),
        options=options,
        patched=flavour.patched or bool(flavour.companion),
        series=series,
        overlay=overlay,
        required_modules=tuple(required),
    )
