# SPDX-License-Identifier: GPL-2.0-only
"""Finished kernels. Guests boot these copies, which no later build changes."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from adelie.build import hooks, kconfig
from adelie.build.catalogue import FILE
from adelie.build.recipe import Recipe
from adelie.build.source import version_of
from adelie.build.workspace import open_workspace
from adelie.core import cache
from adelie.core.errors import AdelieError
from adelie.settings import closest
from adelie.tools import tools

_LAYOUT = "2"  # Of a finished kernel's folder
_PRODUCTS = ("arch/x86/boot/bzImage", "vmlinux", "System.map")


@dataclass(frozen=True)
class Kernel:
    origin: Recipe | Path
    """What it was built from, or the Debian package that it came in."""
    folder: Path
    """Holds bzImage, System.map, config and lib/modules/; from a recipe, vmlinux and products."""

    @property
    def recipe(self) -> Recipe:
        if isinstance(self.origin, Path):
            raise AdelieError(
                f"{self.origin} is a package, and this needs the tree that a kernel was built in.",
                f"Name a kernel of {FILE}.",
            )
        return self.origin

    @property
    def name(self) -> str:
        return str(self.origin) if isinstance(self.origin, Path) else self.origin.name

    @property
    def patched(self) -> bool:
        if isinstance(self.origin, Path):
            return "CONFIG_ADELIE=y" in (self.folder / "config").read_text().split()
        return self.origin.patched

    @property
    def image(self) -> Path:
        return self.folder / "bzImage"

    @property
    def release(self) -> str:
        return (self.folder / "release").read_text().strip()

    @property
    def source_version(self) -> str:
        return (self.folder / "source-version").read_text()

    @property
    def config_hash(self) -> str:
        return cache.digest((self.folder / "config").read_bytes())

    def drivers(self) -> set[str]:
        """The names of its modules, those that are built in included."""
        folder = self.folder / "lib/modules" / self.release
        lists = [(folder / name).read_text() for name in ("modules.order", "modules.builtin")]
        return {Path(path).stem.replace("-", "_") for path in " ".join(lists).split()}


def _check_required_modules(recipe: Recipe, built: list[Path]) -> None:
    names = [module.stem.replace("-", "_") for module in built]
    for name in recipe.required_modules:
        if name.replace("-", "_") not in names:
            guess = closest(name, names)
            raise AdelieError(
                f"MOVABLE_MODULES names {name}, which the {recipe.name} kernel does not build "
                "as a module.",
                (f"Did you mean {guess}? If not, add" if guess else "Add")
                + " the driver's CONFIG_...=m line to EXTRA_KCONFIG in config.py.",
            )


def _further_products(recipe: Recipe, objects: Path) -> list[str]:
    lines = (objects / ".config").read_text().split()
    wanted = [f for option, fs in recipe.products.items() if f"{option}=y" in lines for f in fs]
    if missing := [name for name in wanted if not (objects / name).is_file()]:
        raise AdelieError(
            f"The build of the {recipe.name} kernel made no {missing[0]}.",
            f"Correct [products] in {FILE}.",
        )
    return wanted


def _install_modules(objects: Path, built: list[Path], root: Path, release: str) -> None:
    """What `make modules_install` does for unsigned modules, without its seconds of start-up."""
    target = root / "lib/modules" / release
    target.mkdir(parents=True)
    for module in built:
        (target / "kernel" / module).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(objects / module, target / "kernel" / module)
    (target / "modules.order").write_text("".join(f"kernel/{module}\n" for module in built))
    for name in ("modules.builtin", "modules.builtin.modinfo"):
        shutil.copy(objects / name, target)
    tools().run(
        ["depmod", "--basedir", root, release],
        failure=f"depmod cannot index the modules of {release}.",
    )


def build_kernel(recipe: Recipe) -> Kernel:
    """The recipe's kernel, built first if need be."""

    def fill(folder: Path) -> None:
        with open_workspace(recipe) as workspace:
            objects, built = workspace.objects, workspace.modules()
            _check_required_modules(recipe, built)
            for product in (*_PRODUCTS, *_further_products(recipe, objects)):
                shutil.copy(objects / product, folder)
            shutil.copy(objects / ".config", folder / "config")
            shutil.copy(objects / "include/config/kernel.release", folder / "release")
            (folder / "source-version").write_text(version_of(workspace.pristine) or "")
            _install_modules(objects, built, folder, Kernel(recipe, folder).release)
            hooks.check_linked(recipe.options, [folder / "vmlinux", *sorted(folder.rglob("*.ko"))])

    key = cache.digest(recipe.key, _LAYOUT, repr(recipe.products))
    return Kernel(recipe, cache.entry(f"kernels/{recipe.name}", key, fill, keep=4))


def build_compressed(recipe: Recipe, scheme: str) -> Path:
    """The recipe's bzImage, compressed as CONFIG_KERNEL_<scheme> says. The kernel is the same."""
    choice = kconfig.parse(f"CONFIG_KERNEL_LZ4=n\nCONFIG_KERNEL_{scheme}=y", "the experiment")
    changed = replace(recipe, options=recipe.options | choice)

    def fill(folder: Path) -> None:
        with open_workspace(changed) as workspace:
            shutil.copy(workspace.objects / _PRODUCTS[0], folder)

    return cache.entry(f"bzimages/{recipe.name}-{scheme}", changed.key, fill, keep=2) / "bzImage"


def build_modules_alone(recipe: Recipe) -> Path:
    """A folder with the modules of `recipe.only`. They can be read, but no kernel loads them."""

    def fill(folder: Path) -> None:
        with open_workspace(recipe) as workspace:
            for module in workspace.modules():
                shutil.copy(workspace.objects / module, folder)

    return cache.entry(f"kernels/{recipe.name}", recipe.key, fill, keep=2)
