# SPDX-License-Identifier: GPL-2.0-only
"""The monitor's part of the `adelie` command."""

import os
from pathlib import Path
from typing import Annotated

import typer

from adelie.defences.monitor.build import build_monitor
from adelie.defences.monitor.firecracker import SANDBOXED_TARGET, build_firecracker
from adelie.options import path_argument, path_option

app = typer.Typer()


@app.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
def monitor(arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Randomize a kernel of your own for QEMU, from the host."""
    program = str(build_monitor())
    os.execv(program, [program, *(arguments or [])])


@app.command()
def firecracker(
    tree: Annotated[Path, path_argument("TREE")],
    out: Annotated[Path, path_option("FILE", "For the program.")] = Path("firecracker-kaslr"),
    target: Annotated[str, typer.Option(metavar="T", help="Rust's target.")] = SANDBOXED_TARGET,
) -> None:
    """Build a copy of a Firecracker tree that randomizes its guests' kernels."""
    build_firecracker(tree, out, target)
    if target != SANDBOXED_TARGET:
        typer.echo(f"Firecracker has no seccomp filters for {target}.", err=True)
    typer.echo(out)
