# SPDX-License-Identifier: GPL-2.0-only
"""A distribution's kernel with a sample of its modules, for the survey and for the census."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from adelie import cache, progress
from adelie.build import choose, kconfig
from adelie.build.kernel import Kernel, build_kernel
from adelie.build.recipe import Recipe, read_fragment
from adelie.build.workspace import CompileError

_BYTES_PER_MODULE = 3 << 20


@dataclass(frozen=True)
class SampleKernel:
    kernel: Kernel
    population: list[str]
    """All the modules of the configuration."""
    drawn: list[str]
    unbuilt: dict[str, str]
    """The compiler's error for each module that had to be left out."""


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
    recipe: Recipe, modules: Mapping[str, choose.Candidate]
) -> tuple[Kernel, dict[str, str]]:
    """The kernel without the modules that do not compile, and what is wrong with those."""
    causes: dict[str, str] = {}
    while True:
        try:
            return build_kernel(recipe), causes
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
    return kept | {"CONFIG_LOCALVERSION": kconfig.Option('"-survey-vanilla"', "the census")}


def build_sample(
    like: Recipe, config: Path | None, size: int | None, seed: int, *, loadable: bool = True
) -> SampleKernel:
    """With the source and the patches of `like`. With no `size`, every module is built.

    Modules that need not be `loadable` are built without the larger number that they depend on.
    """
    options = choose.read_config(config or choose.DEBIAN_CONFIG)
    with like.source.unpacked() as source, progress.task("Choosing modules"):
        modules = choose.find_modules(source, options)
        drawn = sorted(modules) if size is None else choose.draw(modules, size, seed)
        if size is not None:
            options = choose.cut_down(source, options, drawn)
    progress.note(f"Drew {len(drawn)} of the configuration's {len(modules)} modules.")

    name = "survey" if like.patched else "survey-vanilla"
    if not (like.source.home / name).exists():
        cache.require_space(sample_bytes(len(drawn)), f"the {name} kernel")
    recipe = replace(
        like,
        name=name,
        defaults=options,
        options=_fragment(like.patched),
        required_modules=(),
        keep_going=True,
        only=None if loadable else {modules[n].file: modules[n].option for n in drawn},
    )
    kernel, causes = _build(recipe, modules)
    return SampleKernel(kernel, sorted(modules), drawn, causes)
