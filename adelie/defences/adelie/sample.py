# SPDX-License-Identifier: GPL-2.0-only
"""A sample of a distribution's modules: with their kernel for the survey, alone for the census."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from adelie.build import kconfig
from adelie.build.kernel import Kernel, build_kernel, build_modules_alone
from adelie.build.recipe import Recipe, read_fragment
from adelie.build.workspace import CompileError
from adelie.core import cache, progress
from adelie.defences.adelie import choose

_BYTES_PER_MODULE = 3 << 20

_Built = TypeVar("_Built")


@dataclass(frozen=True)
class SampleKernel:
    kernel: Kernel
    drawn: list[str]
    unbuilt: dict[str, str]
    """The compiler's error for each module that had to be left out."""


@dataclass(frozen=True)
class SampleModules:
    folder: Path
    weight: float
    """How many of the configuration's modules each one that was drawn stands for."""


def sample_bytes(modules: int) -> int:
    return 2 * cache.GIB + modules * _BYTES_PER_MODULE


def unbuilt(
    error: CompileError, modules: Mapping[str, choose.Candidate], objects: Path
) -> dict[str, str]:
    """The modules that the failed objects belong to. kbuild lists their parts in NAME.mod."""
    whole = {name: str(module.file.with_suffix(".o")) for name, module in modules.items()}
    found = {name: error.causes[file] for name, file in whole.items() if file in error.causes}
    for listing in objects.rglob("*.mod"):
        name = listing.stem.replace("-", "_")
        causes = [error.causes[p] for p in listing.read_text().split() if p in error.causes]
        if causes and name in modules:
            found[name] = causes[0]
    return found


def _without(recipe: Recipe, modules: Collection[choose.Candidate]) -> Recipe:
    if recipe.only is None:
        off = {module.option: kconfig.Option("n", "the survey") for module in modules}
        return replace(recipe, defaults=recipe.defaults | off)
    gone = {module.file for module in modules}
    return replace(recipe, only={f: option for f, option in recipe.only.items() if f not in gone})


def _build(
    build: Callable[[Recipe], _Built], recipe: Recipe, modules: Mapping[str, choose.Candidate]
) -> tuple[_Built, dict[str, str]]:
    """The product without the modules that do not compile, and what is wrong with those."""
    causes: dict[str, str] = {}
    while True:
        try:
            return build(recipe), causes
        except CompileError as error:
            failed = unbuilt(error, modules, recipe.source.home / recipe.name / "obj")
            if failed.keys() <= causes.keys():
                raise
            causes |= failed
            recipe = _without(recipe, [modules[name] for name in failed])


def _fragment(patched: bool) -> choose.Options:
    options = read_fragment("survey")
    if patched:
        return options
    kept = {name: option for name, option in options.items() if "_ADELIE" not in name}
    return kept | {"CONFIG_LOCALVERSION": kconfig.Option('"-census"', "the census")}


def _recipe(like: Recipe, name: str, options: choose.Options, modules: int) -> Recipe:
    if not (like.source.home / name).exists():
        cache.require_space(sample_bytes(modules), f"the {name} kernel")
    return replace(
        like,
        name=name,
        defaults=options,
        options=_fragment(like.patched),
        required_modules=(),
        keep_going=True,
    )


def build_sample(
    like: Recipe, options: choose.Options, size: int | None, seed: int
) -> SampleKernel:
    """With the source and the patches of `like`. With no `size`, every module is built."""
    with like.source.unpacked() as source, progress.task("Choosing modules"):
        modules = choose.find_modules(source, options)
        drawn = sorted(modules) if size is None else choose.draw(modules, size, seed)
        if size is not None:
            options = choose.cut_down(source, options, drawn)
    progress.note(f"Drew {len(drawn)} of the configuration's {len(modules)} modules.")
    kernel, causes = _build(build_kernel, _recipe(like, "survey", options, len(drawn)), modules)
    return SampleKernel(kernel, drawn, causes)


def build_census_sample(like: Recipe, size: int, seed: int) -> SampleModules:
    """The survey's random draw from Debian's modules, without the kernel or what they depend on."""
    options = choose.read_config(choose.debian_config())
    with like.source.unpacked() as source:
        modules = choose.find_modules(source, options)
    drawn = choose.at_random(modules, size, seed)
    recipe = replace(
        _recipe(like, f"census-{like.name}", options, len(drawn)),
        only={modules[name].file: modules[name].option for name in drawn},
    )
    folder, causes = _build(build_modules_alone, recipe, modules)
    for name, cause in causes.items():
        progress.note(f"The census leaves out {name}: {cause}")
    return SampleModules(folder, len(modules) / len(drawn))
