# SPDX-License-Identifier: GPL-2.0-only
"""Turn the data folders into kernels, modules and a guest image, all kept in the cache."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from adelie import cache, process
from adelie.build.files import File
from adelie.build.image import IMAGE_BYTES, build_image
from adelie.build.kernel import Kernel, build_kernel
from adelie.build.module import ModuleSource, build_module
from adelie.build.recipe import read_recipe
from adelie.build.source import UNPACKED_BYTES, source_home
from adelie.build.workspace import OBJECT_TREE_BYTES
from adelie.paths import cache_dir
from adelie.settings import Settings


def build_all(names: Sequence[str], settings: Settings) -> dict[str, Kernel]:
    """Build the kernels and the image side by side: each fills the cores that the others idle."""
    recipes = [read_recipe(name, settings) for name in dict.fromkeys(names)]
    cache.require_space(disk_needed(names, settings), "this build")
    process.side_by_side([build_image, *(partial(build_kernel, recipe) for recipe in recipes)])
    return {recipe.name: build_kernel(recipe) for recipe in recipes}


def export_module(folder: Path, kernel: str, out: Path, settings: Settings) -> list[Path]:
    """Build a kbuild folder, and copy its modules to `out`."""
    source = ModuleSource.read(folder)
    modules = build_module(source, build_kernel(read_recipe(kernel, settings)))
    for module in modules:
        File.read(module).write(out / module.name)
    return [out / module.name for module in modules]


def disk_needed(names: Sequence[str], settings: Settings) -> int:
    """Roughly how many bytes building these kernels and the image will add to the cache."""
    home = source_home(settings.kernel_source)
    parts = {home / name: OBJECT_TREE_BYTES for name in names}
    parts |= {home / "fingerprint": UNPACKED_BYTES, cache_dir() / "images": IMAGE_BYTES}
    return sum(size for path, size in parts.items() if not path.exists())
