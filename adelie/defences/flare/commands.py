# SPDX-License-Identifier: GPL-2.0-only
"""FLARE's part of the `adelie` command."""

from typing import Annotated

import typer

from adelie.options import EXIT_EXPOSED, USUAL_BOOT, Append, Boot, Kernel, Qemu, settings_of

app = typer.Typer()


@app.command()
def audit(
    context: typer.Context,
    kernel: Kernel = "kaslr",
    boot: Boot = USUAL_BOOT,
    append: Append = None,
    qemu: Qemu = None,
    boots: Annotated[int, typer.Option(metavar="N", min=2, max=1000, help="Boots to compare.")] = 2,
    stops: Annotated[
        int, typer.Option(metavar="N", min=0, max=100_000, help="Random stops in each boot.")
    ] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Boot with flare=on, walk the page tables from outside, and say what they give away."""
    from adelie.defences.flare.audit.command import run_audit

    hidden = run_audit(
        settings_of(context), kernel, boot, append or [], qemu or [], boots, stops, as_json
    )
    raise typer.Exit(0 if hidden else EXIT_EXPOSED)
