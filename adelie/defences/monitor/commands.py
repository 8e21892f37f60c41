# SPDX-License-Identifier: GPL-2.0-only
"""The monitor's part of the `adelie` command."""

import os
from typing import Annotated

import typer

from adelie.defences.monitor.build import build_monitor

app = typer.Typer()


@app.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
def monitor(arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Randomize a kernel of your own for QEMU, from the host."""
    program = str(build_monitor())
    os.execv(program, [program, *(arguments or [])])
