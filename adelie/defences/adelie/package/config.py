# SPDX-License-Identifier: GPL-2.0-only
"""From a machine's configuration to the recipe of its package."""

import os
import platform
from dataclasses import dataclass, replace
from pathlib import Path

from adelie.build import kconfig, survival
from adelie.build.menus import Menus
from adelie.build.recipe import KERNELS, Recipe, check_kernel_name, flavoured_recipe
from adelie.build.source import SERIES, Source, current_source
from adelie.core import cache, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import typed_path
from adelie.defences.adelie import choose
from adelie.defences.adelie.package import drivers
from adelie.settings import Settings
from adelie.tools import tools

SMALL = "small"
_DEBIANS = {"debian": "amd64", "cloud": "cloud-amd64"}
_KEY_FILES = ("MODULE_SIG_KEY", "SYSTEM_TRUSTED_KEYS", "SYSTEM_REVOCATION_KEYS")
# Linux 6.9 and 6.10 gave the mitigations new names.
_RENAMED = {
    "SPECULATION_MITIGATIONS": "CPU_MITIGATIONS",
    "GDS_FORCE_MITIGATION": "MITIGATION_GDS",
    **{f"CPU_{n}": f"MITIGATION_{n}" for n in ("UNRET_ENTRY", "IBPB_ENTRY", "IBRS_ENTRY", "SRSO")},
    **{
        name: f"MITIGATION_{name}"
        for name in ("PAGE_TABLE_ISOLATION", "RETPOLINE", "RETHUNK", "SLS", "CALL_DEPTH_TRACKING")
    },
}
# What makes BTF and keys, and whichever compressor the configuration names
_LENT = ("bzip2", "cpio", "depmod", "lzop", "openssl", "pahole", "xz", "zstd")
_UNUSED, _CARRIED, _OURS = "--only-used", "the initramfs", "adelie package"


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    formerly_built_in: tuple[str, ...] = ()
    """Modules that the initramfs has to load, if Kconfig lets them be modules."""


def _find(word: str | None, source: Source) -> Path:
    if word is None:
        release = platform.release()
        places = (f"/boot/config-{release}", f"/lib/modules/{release}/config", "/proc/config.gz")
        if own := next(filter(os.path.exists, places), None):
            progress.note(f"Starting from this machine's configuration, {own}.")
            return Path(own)
        progress.note("This machine's configuration is not to be found. Starting from Debian's.")
    if word is None or word in _DEBIANS:
        name = _DEBIANS[word or "debian"]
        return source.debian_files() / f"linux-config-{SERIES}/config.amd64_none_{name}.xz"
    try:
        return typed_path(word)
    except ValueError as error:
        raise AdelieError(f"--kconfig: {error}.", "Name a kernel's .config.") from None


def as_of_our_source(options: choose.Options) -> choose.Options:
    """With today's names, and without what only a distribution's own tree can provide."""
    result = {}
    for name, option in options.items():
        bare = name.removeprefix("CONFIG_")
        if bare not in _KEY_FILES or option.value.startswith(('"/', '"pkcs11:')):
            result[f"CONFIG_{_RENAMED.get(bare, bare)}"] = option
    if "CONFIG_MODULE_SIG" in result and result["CONFIG_MODULE_SIG"].value == "y":
        # A distribution signs them in a step of its own.
        result["CONFIG_MODULE_SIG_ALL"] = kconfig.Option("y", _OURS)
    return result


def _lent_programs() -> Path:
    """For a host that lacks them. Not the whole tree, whose pkg-config would name its libraries."""

    def fill(folder: Path) -> None:
        for name in _LENT:
            (folder / name).symlink_to(tools().program(name))

    return cache.entry("lent", cache.digest(str(tools().root), *_LENT), fill, keep=2)


def _recipe(name: str, fragments: tuple[str, ...], settings: Settings) -> Recipe:
    check_kernel_name("kaslr")
    flavour = KERNELS["kaslr"].model_copy(update={"fragments": fragments, "movable": False})
    recipe = flavoured_recipe(name, flavour, settings, for_host=True)
    path = os.pathsep.join([recipe.compiler.path, str(_lent_programs())])
    return replace(
        recipe,
        source=recipe.source if settings.kernel_source else current_source(),
        compiler=replace(recipe.compiler, path=path),
    )


def plan(settings: Settings, config: str | None, used: set[str] | None) -> Plan:
    """`config` is a file or a name. With `used`, other modules are left out."""
    if config == SMALL:
        if used is not None:
            raise AdelieError(
                "The small kernel has few modules as it is.", "Leave out --only-used and --lsmod."
            )
        check_kernel_name("kaslr")
        fragments = (*KERNELS["kaslr"].fragments, "package-small", "package")
        return Plan(_recipe("package-small", fragments, settings))

    recipe = _recipe("package", ("package",), settings)
    file = _find(config, recipe.source)
    wanted = as_of_our_source(choose.read_config(file))
    with recipe.source.unpacked() as source:
        menus = Menus(source)
        changed = {"CONFIG_FLARE": kconfig.Option("y", _OURS)}
        if used is not None:
            cut = choose.cut_down(source, wanted, used)
            unused = (name for name, option in cut.items() if option.value != wanted[name].value)
            changed |= dict.fromkeys(unused, kconfig.Option("n", _UNUSED))
        carried = drivers.built_in(source, wanted, menus)
    changed |= {each.option: kconfig.Option("m", _CARRIED) for each in carried.values()}

    def review(actual: survival.Options) -> None:
        outcome = survival.Outcome(menus, wanted, changed | recipe.options, actual)
        survival.report(list(outcome.losses(accepted=(_UNUSED, "EXTRA_KCONFIG"))))
        if "CONFIG_FLARE" not in actual:
            needs = ", and ".join(menus.entries["CONFIG_FLARE"].conditions)
            progress.note(f"The kernel will not have FLARE, which needs {needs}.")

    recipe = replace(recipe, defaults=kconfig.merge(wanted, changed), review=review)
    return Plan(recipe, (*carried, *drivers.carried_before(file)))
