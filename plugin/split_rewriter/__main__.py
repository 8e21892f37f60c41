# SPDX-License-Identifier: GPL-2.0-only
"""python3 -m split_rewriter twins|in-place FILE.s: rewrite the file."""

import sys

from .emit import harden_in_place, with_twins
from .unit import RefusalError, parse

_MODES = {"twins": with_twins, "in-place": harden_in_place}


def main(arguments: list[str]) -> str | None:
    if len(arguments) != 2 or arguments[0] not in _MODES:
        return __doc__
    mode, path = arguments
    # Latin-1 passes any byte through. pathlib would double the time that it takes to start.
    with open(path, "r+", encoding="latin-1", newline="") as file:  # noqa: PTH123
        try:
            lines = _MODES[mode](parse(file.read()))
        except RefusalError as refusal:
            return (
                f"{path}: error: Split Kernel cannot harden {refusal}.\n"
                "Change that code, or leave it out of the configuration."
            )
        file.seek(0)
        file.write("\n".join(lines) + "\n")
        file.truncate()
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
