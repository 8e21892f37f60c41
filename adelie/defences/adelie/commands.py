# SPDX-License-Identifier: GPL-2.0-only
"""Adelie's part of the `adelie` command."""

from pathlib import Path
from typing import Annotated

import typer

from adelie.defences.adelie.package import build_packages
from adelie.defences.adelie.series import export_series
from adelie.options import EXIT_GUEST, Append, Qemu, path_argument, path_option, settings_of

app = typer.Typer()


@app.command()
def gadgets(
    paths: Annotated[list[Path], path_argument("PATH...")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    cross_check: Annotated[
        bool, typer.Option("--cross-check", help="Count with ROPgadget too.")
    ] = False,
) -> None:
    """Count and classify the gadgets in modules, kernels and folders of modules."""
    from adelie.defences.adelie.gadgets.command import run_gadgets

    run_gadgets(paths, as_json, cross_check)


@app.command()
def torture(
    context: typer.Context,
    minutes: Annotated[float, typer.Option(metavar="N", help="How long the load lasts.")] = 10,
    kernel: Annotated[str, typer.Option(metavar="K", help="kaslr or kaslr-debug.")] = "kaslr",
    append: Append = None,
    qemu: Qemu = None,
) -> None:
    """Put every kind of load on drivers that move each millisecond, and check the result."""
    from adelie.defences.adelie.torture import run_torture

    run_torture(settings_of(context), kernel, minutes, append or [], qemu or [])


@app.command()
def survey(
    context: typer.Context,
    kconfig: Annotated[
        Path | None,
        path_option("FILE", "A kernel's .config, instead of Debian's."),
    ] = None,
    sample: Annotated[int, typer.Option(metavar="N", min=0, help="Modules to draw.")] = 510,
    seed: Annotated[int, typer.Option(metavar="S", help="Draw another sample.")] = 1,
    every: Annotated[bool, typer.Option("--all", help="Every module, not a sample.")] = False,
) -> None:
    """Build a distribution's modules as movable, load and move each, and list the failures."""
    from adelie.defences.adelie.survey import run_survey

    unharmed = run_survey(settings_of(context), kconfig, None if every else sample, seed)
    raise typer.Exit(0 if unharmed else EXIT_GUEST)


@app.command()
def package(
    context: typer.Context,
    kconfig: Annotated[
        Path | None, path_option("FILE", "Your own .config, instead of ours.")
    ] = None,
    out: Annotated[Path, path_option("DIR", "Put the packages here.")] = Path("dist"),
) -> None:
    """Build Debian packages of the Adelie kernel and its headers."""
    for path in build_packages(settings_of(context), kconfig, out):
        print(path)


@app.command()
def export(
    out: Annotated[Path, path_option("FILE", "Write this file.")] = Path("adelie.mbox"),
) -> None:
    """Write the kernel changes as one series for `git am`."""
    print(export_series(out))
