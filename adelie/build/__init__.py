# SPDX-License-Identifier: GPL-2.0-only
"""Turn the data folders into kernels, modules and a guest image, all kept in the cache."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from adelie.build.image import IMAGE_BYTES, build_image
from adelie.build.kernel import Kernel, build_kernel
from adelie.build.module import ModuleSource, check_variables, compile_module
from adelie.build.recipe import read_recipe
from adelie.build.source import UNPACKED_BYTES, source_home
from adelie.build.workspace import OBJECT_TREE_BYTES
from adelie.core import cache, output, process
from adelie.core.paths import cache_dir
from adelie.settings import Settings
from adelie.tools import PART_BYTES, tools

_LINUX_BYTES = cache.GIB // 2


def build_all(names: Sequence[str], settings: Settings) -> dict[str, Kernel]:
    """Build the kernels and the image side by side: each fills the cores that the others idle."""
    recipes = [read_recipe(name, settings) for name in dict.fromkeys(names)]
    cache.require_space(disk_needed(names, settings), "this build")
    kernels = [partial(build_kernel, recipe) for recipe in recipes]
    process.side_by_side([build_image, partial(tools, "qemu"), *kernels])
    return {recipe.name: build_kernel(recipe) for recipe in recipes}


def export_module(
    folder: Path, kernel: str, out: Path, settings: Settings, variables: Sequence[str] = ()
) -> list[Path]:
    """Build a kbuild folder, and copy its modules and their Module.symvers to `out`.

    Nothing is reused, because any file outside the folder may have changed.
    """
    check_variables(variables)
    source = ModuleSource.read(folder)
    with cache.scratch() as work:
        (products := work / "products").mkdir()
        compile_module(source, build_kernel(read_recipe(kernel, settings)), variables, products)
        with output.replacing(out) as drafts:
            for product in products.iterdir():
                shutil.copyfile(product, drafts / product.name)
        return sorted(out / module.name for module in products.glob("*.ko"))


def disk_needed(names: Sequence[str], settings: Settings) -> int:
    """Roughly how many bytes building these kernels and the image will add to the cache."""
    home = source_home(settings.kernel_source)
    parts = {home / name: OBJECT_TREE_BYTES for name in names}
    parts |= {home / "fingerprint": UNPACKED_BYTES, cache_dir() / "images": IMAGE_BYTES}
    parts |= {cache_dir() / "tools/build": PART_BYTES, cache_dir() / "linux": _LINUX_BYTES}
    return sum(size for path, size in parts.items() if not path.exists())
