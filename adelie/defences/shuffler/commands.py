# SPDX-License-Identifier: GPL-2.0-only
"""Shuffler's part of the `adelie` command."""

from pathlib import Path
from typing import Annotated

import typer

from adelie.defences.shuffler.launch import (
    DEFAULT_PERIOD_MS,
    MAX_PERIOD_MS,
    Shuffling,
    run_shuffled,
)

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def shuffle(
    command: Annotated[list[str], typer.Argument(metavar="-- PROGRAM [ARG]...")],
    period: Annotated[
        int, typer.Option(metavar="MS", min=0, max=MAX_PERIOD_MS, help="0 shuffles only once.")
    ] = DEFAULT_PERIOD_MS,
    stats: Annotated[
        bool, typer.Option("--stats", help="Have each process say what shuffling cost it.")
    ] = False,
    backtrace: Annotated[
        bool, typer.Option("--backtrace", help="After a crash, print addresses for addr2line.")
    ] = False,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add its messages here, not to stderr.")
    ] = None,
    libraries: Annotated[
        list[Path] | None,
        typer.Option(
            "--with", metavar="LIBRARY", exists=True, help="Analyse it now, for a sandbox."
        ),
    ] = None,
    unencrypted: Annotated[
        bool, typer.Option("--unencrypted", help="Leave return addresses plain, to compare.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Analyse and list its files, and run nothing.")
    ] = False,
    survey: Annotated[
        bool, typer.Option("--survey", help="Check each program in the folders that are named.")
    ] = False,
) -> None:
    """Run a program on this host while its functions keep moving."""
    shuffling = Shuffling(period, stats, backtrace, libraries or [], unencrypted, log)
    run_shuffled(shuffling, command, *["--check"] * check, *["--survey"] * survey)
