# SPDX-License-Identifier: GPL-2.0-only
"""Adelie's part of the `adelie` command."""

from pathlib import Path
from typing import Annotated

import typer

from adelie.defences.adelie.package import build_packages
from adelie.defences.adelie.series import export_series
from adelie.options import (
    EXIT_GUEST,
    USUAL_BOOT,
    Append,
    Boot,
    Qemu,
    path_argument,
    path_option,
    settings_of,
)
from adelie.testbed.moving import MAX_PERIOD_MS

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
    boot: Boot = USUAL_BOOT,
    append: Append = None,
    qemu: Qemu = None,
) -> None:
    """Put every kind of load on drivers that move each millisecond, and check the result."""
    from adelie.defences.adelie.torture import run_torture

    run_torture(settings_of(context), kernel, minutes, append or [], qemu or [], boot)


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
        str | None,
        typer.Option(
            metavar="FILE", help="A .config instead of this machine's, or debian, cloud or small."
        ),
    ] = None,
    only_used: Annotated[
        bool, typer.Option("--only-used", help="Build only the modules that are loaded now.")
    ] = False,
    lsmod: Annotated[
        Path | None, path_option("FILE", "Build only the modules in this output of lsmod.")
    ] = None,
    out: Annotated[Path, path_option("DIR", "Put the packages here.")] = Path("dist"),
) -> None:
    """Build Debian packages of the Adelie kernel, from Debian's current source."""
    used = lsmod or (Path("/proc/modules") if only_used else None)
    for path in build_packages(settings_of(context), kconfig, used, out):
        print(path)


@app.command()
def suites(
    context: typer.Context,
    package: Annotated[Path, path_argument("PACKAGE", "A linux-image package of ours.")],
    names: Annotated[list[str] | None, typer.Argument(metavar="[SUITE]...")] = None,
    vanilla: Annotated[
        Path | None, path_option("FILE", "A stock kernel's package, instead of Debian's cloud one.")
    ] = None,
    xfstests: Annotated[Path | None, path_option("DIR", "A tree of xfstests.")] = None,
    period: Annotated[
        int, typer.Option(metavar="MS", min=1, max=MAX_PERIOD_MS, help="Between moves.")
    ] = 5,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Take the tests of this name, such as 'generic/0*'."),
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Draw this many tests of each suite.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="For each test on vanilla.")
    ] = 300,
    out: Annotated[Path, path_option("DIR", "Keep each test's output here.")] = Path("suites"),
) -> None:
    """Run other people's tests on vanilla and with everything moving, and list each difference."""
    from adelie.defences.adelie.suites import Request, run_suites

    request = Request(
        package, names or [], vanilla, xfstests, period, only or [], sample, timeout, out
    )
    raise typer.Exit(0 if run_suites(settings_of(context), request) else EXIT_GUEST)


@app.command()
def export(
    out: Annotated[Path, path_option("FILE", "Write this file.")] = Path("adelie.mbox"),
) -> None:
    """Write the kernel changes as one series for `git am`."""
    print(export_series(out))
