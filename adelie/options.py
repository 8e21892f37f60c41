# SPDX-License-Identifier: GPL-2.0-only
"""What all commands share: options, settings and exit statuses."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from adelie.configfile import load_settings
from adelie.core.paths import typed_path
from adelie.settings import Settings
from adelie.testbed.loader import BZIMAGE, boot_methods

EXIT_ERROR = 1
EXIT_EXPOSED = 3
EXIT_GUEST = 125  # As with timeout(1) and env(1): not a status that commands use themselves.

_KERNEL = typer.Option(
    "--kernel", metavar="K", help="One of those in kernel-src/kernels.toml, or a .deb to boot."
)
Kernel = Annotated[str, _KERNEL]
BootedKernel = Annotated[str | None, _KERNEL]
Method = StrEnum("Method", {name: name for name in boot_methods()})  # type: ignore[misc]
USUAL_BOOT = Method(BZIMAGE)
Boot = Annotated[Method, typer.Option(help="How the kernel is loaded.")]
Append = Annotated[
    list[str] | None, typer.Option(metavar="ARGS", help="Add to the kernel's command line.")
]
Qemu = Annotated[list[str] | None, typer.Option(metavar="ARG", help="Pass one argument to QEMU.")]


def _parse_path(text: str) -> Path:
    try:
        return typed_path(str(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def settings_of(context: typer.Context) -> Settings:
    """From the file that --config names, or the usual one."""
    return load_settings(context.obj)


def path_option(metavar: str, text: str) -> Any:
    return typer.Option(parser=_parse_path, metavar=metavar, help=text)


def path_argument(metavar: str, text: str | None = None) -> Any:
    return typer.Argument(parser=_parse_path, metavar=metavar, help=text)
