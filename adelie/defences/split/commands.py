# SPDX-License-Identifier: GPL-2.0-only
"""Split Kernel's part of the `adelie` command."""

from pathlib import Path
from typing import Annotated

import typer

from adelie.build.kernel import build_kernel
from adelie.build.recipe import read_recipe
from adelie.defences.split.twins.command import linked_files, run_twins
from adelie.options import EXIT_EXPOSED, Kernel, path_argument, settings_of

app = typer.Typer()


@app.command()
def twins(
    context: typer.Context,
    files: Annotated[
        list[Path] | None,
        path_argument(
            "[FILE]...",
            "A vmlinux or modules, instead of the kernel's.",
        ),
    ] = None,
    kernel: Kernel = "split",
) -> None:
    """Check that no branch leads from Split Kernel's hardened code to its base code."""
    files = files or linked_files(build_kernel(read_recipe(kernel, settings_of(context))).folder)
    raise typer.Exit(0 if run_twins(files) else EXIT_EXPOSED)
