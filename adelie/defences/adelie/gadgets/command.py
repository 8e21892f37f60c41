# SPDX-License-Identifier: GPL-2.0-only
"""`adelie gadgets`: find the files that the user means, count, and print."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from adelie.core import progress
from adelie.core.errors import AdelieError
from adelie.defences.adelie.gadgets import report
from adelie.defences.adelie.gadgets.census import take_census

_MODULE_SUFFIXES = (".ko", ".ko.xz", ".ko.zst", ".ko.gz")
_NAME_OTHERS = "Name an x86-64 module, vmlinux or bzImage, or a folder of modules."


def _modules_in(folder: Path) -> Iterator[Path]:
    """Links to folders are not followed: `build` and `source` lead to a kernel's whole tree."""

    def fail(error: OSError) -> None:
        raise error

    for root, folders, names in os.walk(folder, onerror=fail):
        folders.sort()
        yield from (Path(root, name) for name in sorted(names) if name.endswith(_MODULE_SUFFIXES))


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once, however many ways lead to it."""
    files: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise AdelieError(f"{report.printable(path)} does not exist.", _NAME_OTHERS)
        found = list(_modules_in(path)) if path.is_dir() else [path]
        if not found:
            raise AdelieError(f"There is no module in {report.printable(path)}.", _NAME_OTHERS)
        for file in found:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def run_gadgets(paths: Sequence[Path], as_json: bool, cross_check: bool) -> None:
    census = take_census(find_files(paths), cross_check)
    for path, reason in census.skipped.items():
        progress.note(f"Skipped {report.printable(path)}, which {reason}.")
    if not census.counts:
        raise AdelieError("No file could be counted.", _NAME_OTHERS)
    if as_json:
        print(json.dumps(report.as_json(census), indent=2))
    else:
        print(*report.as_tables(census), sep="\n")
