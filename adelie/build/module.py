# SPDX-License-Identifier: GPL-2.0-only
"""Out-of-tree modules. kbuild works on a copy, so the user's folder can have any name."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from adelie import cache, progress
from adelie.build import files
from adelie.build.kernel import Kernel
from adelie.build.workspace import open_workspace
from adelie.errors import AdelieError
from adelie.twins.command import require_confined

_PRODUCTS = ("*.o", "*.ko", "*.mod", "*.mod.c", ".*.cmd", "modules.order", "Module.symvers")


@dataclass(frozen=True)
class ModuleSource:
    folder: Path
    files: Mapping[str, files.File]

    @classmethod
    def read(cls, folder: Path) -> "ModuleSource":
        if not any((folder / name).is_file() for name in ("Kbuild", "Makefile")):
            problem = "has no Kbuild file or Makefile" if folder.is_dir() else "is not a folder"
            raise AdelieError(
                f"{folder} {problem}.",
                "Name a folder with a Kbuild file that has a line such as `obj-m := mydriver.o`.",
            )
        return cls(folder, files.snapshot(folder, (*files.LITTER, *_PRODUCTS)))


def build_module(source: ModuleSource, kernel: Kernel, variables: Sequence[str] = ()) -> list[Path]:
    """The folder's .ko files for this kernel, in the cache. `variables` are NAME=VALUE for make."""

    def fill(products: Path) -> None:
        with (
            open_workspace(kernel.recipe) as workspace,
            cache.scratch() as work,
            progress.task(f"Building {source.folder} for {kernel.recipe.name}") as task,
        ):
            stage = work / "module"
            for name, file in source.files.items():
                file.write(stage / name)
            workspace.make(
                f"M={stage}",
                f"KCPPFLAGS=-fmacro-prefix-map={stage}/=",  # So that WARN names the user's file.
                *variables,
                "modules",
                failure=f"{source.folder} does not compile for the {kernel.recipe.name} kernel.",
                work=task,
                shown_as=(stage, source.folder),
            )
            modules = list(stage.rglob("*.ko"))
            if not modules:
                raise AdelieError(
                    f"{source.folder} builds no module.",
                    "List it in the Kbuild file, as in `obj-m := mydriver.o`.",
                )
            if kernel.recipe.has_twins:
                require_confined(modules)
            for module in modules:
                shutil.copy(module, products)

    key = cache.digest(kernel.recipe.key, files.digest(source.files), *variables)
    return sorted(cache.entry(f"modules/{kernel.recipe.name}", key, fill, keep=64).glob("*.ko"))
