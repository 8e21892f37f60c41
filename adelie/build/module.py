# SPDX-License-Identifier: GPL-2.0-only
"""Out-of-tree modules. kbuild works on a copy, so the user's folder can have any name."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from adelie.build import files, hooks
from adelie.build.kernel import Kernel
from adelie.build.workspace import open_workspace
from adelie.core import cache, progress
from adelie.core.errors import AdelieError

_PRODUCTS = ("*.ko", "*.mod", "*.mod.[co]", ".module-common.o", "modules.order")
_SYMBOLS = "Module.symvers"


def _is_source(path: Path) -> bool:
    """An object is, if nothing here makes it. modpost may then need the record of its command."""
    if record := re.fullmatch(r"\.(.+)\.cmd", path.name):
        made = path.with_name(record[1])
        return made.suffix == ".o" and made.exists() and _is_source(made)
    if path.suffix == ".o":
        return not any(path.with_suffix(s).exists() for s in (".c", ".S", ".mod", ".o_shipped"))
    return True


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
        return cls(folder, files.snapshot(folder, (*files.LITTER, *_PRODUCTS), _is_source))

    def stage(self, work: Path) -> Path:
        """Write the copy, among links to what surrounds the folder, so that `..` leads there."""
        original, place = Path("/"), work
        for name in self.folder.resolve().parts[1:]:
            plain = re.sub(r"[^\w.+@-]", "_", name, flags=re.ASCII)
            (place / plain).mkdir()
            with suppress(PermissionError):
                for neighbour in original.iterdir():
                    if neighbour.name not in (plain, ".git"):
                        (place / neighbour.name).symlink_to(neighbour)
            original, place = original / name, place / plain
        for name, file in self.files.items():
            file.write(place / name)
        if (original / ".git").exists():  # For a version from `git describe`
            (place / ".git").symlink_to(original / ".git")
        return place


def check_variables(variables: Sequence[str]) -> None:
    for variable in variables:
        if not re.match(r"(?!(M|O|KBUILD_EXTMOD|KBUILD_OUTPUT)\b)[\w.-]+[+:]?=", variable):
            raise AdelieError(
                f"{variable!r} is not a variable that can be passed to make.",
                "Name one folder, and then NAME=VALUE for any variable but M and O.",
            )


def compile_module(
    source: ModuleSource, kernel: Kernel, variables: Sequence[str], products: Path
) -> None:
    """Put the .ko files and Module.symvers in `products`. `variables` are NAME=VALUE for make."""
    with (
        open_workspace(kernel.recipe) as workspace,
        cache.scratch() as work,
        progress.task(f"Building {source.folder} for {kernel.recipe.name}") as task,
    ):
        (work / "top").mkdir()
        stage = source.stage(work / "top")
        workspace.make(
            f"M={stage}",
            f"PWD={stage}",  # As if make had been started there
            f"KCPPFLAGS=-fmacro-prefix-map={stage}/=",  # So that WARN names the user's file.
            *variables,
            "modules",
            failure=f"{source.folder} does not compile for the {kernel.recipe.name} kernel.",
            work=task,
            shown_as=(stage, source.folder),
        )
        order = (stage / "modules.order").read_text().split()
        modules = [Path(module).with_suffix(".ko") for module in order]
        if not modules:
            raise AdelieError(
                f"{source.folder} builds no module.",
                "List it in the Kbuild file, as in `obj-m := mydriver.o`. If that line depends "
                "on an option, set it after the folder's name, as in CONFIG_MYDRIVER=m.",
            )
        hooks.check_linked(kernel.recipe.options, modules)
        for module in modules:
            shutil.copyfile(module, products / module.name)
        (products / _SYMBOLS).write_text((stage / _SYMBOLS).read_text().replace(f"{stage}/", ""))


def build_module(source: ModuleSource, kernel: Kernel, variables: Sequence[str] = ()) -> list[Path]:
    """The .ko files, in the cache. This is for a folder that needs no file outside itself."""

    def fill(products: Path) -> None:
        compile_module(source, kernel, variables, products)

    key = cache.digest(kernel.recipe.key, files.digest(source.files), *variables)
    return sorted(cache.entry(f"modules/{kernel.recipe.name}", key, fill, keep=64).glob("*.ko"))
