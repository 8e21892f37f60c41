# SPDX-License-Identifier: GPL-2.0-only
"""Everything that determines a kernel, read once and held in memory."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from adelie.build import files, hooks, kconfig
from adelie.build.catalogue import FILE, Flavour, Kernels, read_catalogue
from adelie.build.compiler import Compiler, host_compiler
from adelie.build.files import File
from adelie.build.patches import named_files
from adelie.build.series import read_overlay, read_patches
from adelie.build.source import Source, find_source
from adelie.core import cache
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.settings import Settings, closest

KERNELS: Mapping[str, Flavour] = Kernels()


@dataclass(frozen=True)
class Recipe:
    name: str
    source: Source
    compiler: Compiler
    options: dict[str, kconfig.Option]
    patched: bool
    patches: dict[str, File]
    """In the order in which they apply."""
    overlay: dict[str, File]
    """New files by their path in the kernel tree, the plugin's included."""
    required_modules: tuple[str, ...]
    products: Mapping[str, tuple[str, ...]]
    """Further files to keep, each if its option ends up on."""
    defaults: dict[str, kconfig.Option] = field(default_factory=dict)
    """A whole configuration under `options`. Kconfig may drop these."""
    review: Callable[[Mapping[str, kconfig.Option]], None] | None = None
    """Gets the configuration that Kconfig has made, before the build."""
    keep_going: bool = False
    """Have one build find every module that does not compile."""
    only: dict[Path, str] | None = None
    """Build no kernel, and just these modules, each if its option survives."""

    def changed_files(self) -> list[str]:
        """The paths in the kernel tree that the series add or patch."""
        patched = (named_files(patch.content) for patch in self.patches.values())
        return sorted(set(self.overlay).union(*patched))

    @cached_property
    def key(self) -> str:
        return cache.digest(
            self.source.fingerprint,
            self.compiler.identity,
            kconfig.render(self.defaults) + kconfig.render(self.options),
            *self.patches,
            files.digest(self.patches),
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


def read_fragment(name: str) -> dict[str, kconfig.Option]:
    path = f"configs/{name}.config"
    try:
        text = (data_dir("kernel-src") / path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise AdelieError(
            f"Cannot read the fragment kernel-src/{path}: {error.strerror}.",
            f"Write it, or correct the kernel's `fragments` in {FILE}.",
        ) from error
    return kconfig.parse(text, f"kernel-src/{path}")


def read_recipe(name: str, settings: Settings) -> Recipe:
    check_kernel_name(name)
    return flavoured_recipe(name, KERNELS[name], settings)


def flavoured_recipe(
    name: str, flavour: Flavour, settings: Settings, *, for_host: bool = False
) -> Recipe:
    """A kernel `for_host` has the host's compiler. So does a user's own source, if CC is set."""
    own = for_host or (settings.kernel_source and os.environ.get("CC", "").strip())
    layers = [read_fragment(fragment) for fragment in flavour.fragments]
    requests = hooks.requests(flavour, settings)
    layers += [dict(request.options) for request in requests]
    if flavour.serves:
        layers.append(kconfig.parse("\n".join(settings.extra_kconfig), "EXTRA_KCONFIG"))
    options = kconfig.merge(*layers)
    hooks.check_options(name, options)

    return Recipe(
        name=name,
        source=find_source(settings.kernel_source),
        compiler=host_compiler() if own else Compiler.standard(),
        options=options,
        patched=bool(flavour.series),
        patches=read_patches(flavour.series),
        overlay=read_overlay(flavour.series),
        required_modules=tuple(module for request in requests for module in request.modules),
        products=read_catalogue().products,
    )
