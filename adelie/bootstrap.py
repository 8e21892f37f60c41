# SPDX-License-Identifier: GPL-2.0-only
"""Run the `adelie` command from a bare python3, setting the checkout up first if need be.

This imports only the standard library, because the dependencies may not be installed yet.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

_CHECKOUT = Path(__file__).resolve().parent.parent


def main(argv: list[str]) -> NoReturn:
    # Standard output is the command's alone. When nothing is missing this takes a moment only.
    try:
        status = subprocess.call(["make", "-s", "-C", _CHECKOUT, "setup"], stdout=sys.stderr)
    except FileNotFoundError:
        # Without make, do what it would: the script installs make too.
        status = subprocess.call([_CHECKOUT / "scripts/setup"], stdout=sys.stderr)
    except KeyboardInterrupt:
        sys.exit(130)
    if status != 0:
        sys.exit(status)
    program = str(_CHECKOUT / ".venv/bin/adelie")
    os.execv(program, [program, *argv])
