# SPDX-License-Identifier: GPL-2.0-only
"""Run the named parts of `make test-all`, or all of them: parts.py [PART...].

Each adds a row to results/tests.csv as it ends.
"""

import csv
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from adelie.core.commit import commit
from adelie.core.paths import data_root
from adelie.core.text import read_toml

ROOT = data_root()
LOG = ROOT / "results/tests.csv"
_COLUMNS = ("part", "commit", "started", "minutes", "outcome")


def commands() -> dict[str, list[str]]:
    parts: dict[str, list[str]] = read_toml(ROOT / "tests/parts.toml")
    found = {"quick": ["make", "test"]}
    for name, paths in parts.items():
        others = [path for other in parts if other != name for path in parts[other]]
        inner = [path for path in others if any(map(Path(path).is_relative_to, paths))]
        pytest = [sys.executable, "-m", "pytest", "--capture=no", "-m", "slow and not firecracker"]
        found[name] = [*pytest, *paths, *(f"--ignore={path}" for path in inner)]
    return found


def run_part(name: str, command: list[str]) -> bool:
    commit.cache_clear()  # Hours may have passed since the last part started.
    row = [name, commit(), f"{datetime.now(UTC):%Y-%m-%d %H:%M}"]
    print(f"Testing the part '{name}'", flush=True)
    start = time.monotonic()
    passed = subprocess.run(command, cwd=ROOT, check=False).returncode == 0
    row += [f"{(time.monotonic() - start) / 60:.0f}", "passed" if passed else "failed"]
    LOG.parent.mkdir(exist_ok=True)
    with LOG.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([row] if file.tell() else [_COLUMNS, row])
    return passed


def main(names: list[str]) -> None:
    known = commands()
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"There is no part named {unknown[0]!r}. Choose from {', '.join(known)}.")
    if failed := [name for name in names or known if not run_part(name, known[name])]:
        sys.exit(f"Failed. To run those parts again: make test-all PARTS='{' '.join(failed)}'")


if __name__ == "__main__":
    main(sys.argv[1:])
