# SPDX-License-Identifier: GPL-2.0-only
"""Runs on disk: a folder for each, holding one file that is only ever replaced whole."""

import fcntl
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC
from pathlib import Path

from pydantic import ValidationError

from adelie.core import output
from adelie.core.errors import AdelieError
from adelie.results.schema import FORMAT, Run

RESULTS_DIR = Path("results")
RUN_FILE = "run.json"
_LOCK_FILE = ".lock"
_UPDATE = "Update adelie-lts to the release that made the run, or a later one."
_FOLDER_NAME = re.compile(r"(\d{8}-\d{6})(?:-(\d+))?")


def load(folder: Path) -> Run:
    """Read the run in `folder`, which may also be the path of the file itself."""
    path = folder / RUN_FILE if folder.is_dir() else folder
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise AdelieError(
            f"Cannot read {path}: {error.strerror}.",
            f"Name a folder that `adelie bench` made under {RESULTS_DIR}/.",
        ) from error
    except ValueError as error:
        raise _damaged(path, f"it is not valid JSON ({error})") from error

    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise _damaged(path, "it has no format number")
    if version > FORMAT:
        raise AdelieError(
            f"{path} is in format {version}, and this release reads formats up to {FORMAT}.",
            _UPDATE,
        )
    try:
        return Run.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            raise AdelieError(f"{path} has the field {where}, which is new.", _UPDATE) from error
        what = first["msg"].removeprefix("Value error, ")
        raise _damaged(path, f"{where}: {what}" if where else what) from error


def _damaged(path: Path, reason: str) -> AdelieError:
    return AdelieError(
        f"{path} is damaged, or is not a result file: {reason}.",
        "Restore it from a copy, or move it aside and run `adelie bench` again.",
    )


def save(folder: Path, run: Run) -> None:
    """Replace the stored run. Whenever this is cut short, the previous version remains."""
    output.write_file(folder / RUN_FILE, f"{run.model_dump_json(indent=1)}\n".encode())


def newest_first(root: Path) -> list[Path]:
    """The runs under `root`. One that the user has renamed is left out."""
    dated = [
        (match[1], int(match[2] or 1), path.parent)
        for path in root.glob(f"*/{RUN_FILE}")
        if (match := _FOLDER_NAME.fullmatch(path.parent.name))
    ]
    return [folder for _, _, folder in sorted(dated, reverse=True)]


def find(place: Path) -> Path:
    """`place` may be a run's file, a run's folder, or a folder of runs, of which the latest."""
    if place.is_file() or (place / RUN_FILE).exists():
        return place
    if runs := newest_first(place):
        return runs[0]
    raise AdelieError(
        f"There are no results in {place.resolve()}.",
        "Run `adelie bench` first, or name a run's folder.",
    )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            lock = stack.enter_context((folder / _LOCK_FILE).open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AdelieError(
                f"Another `adelie bench` is still adding to {folder}.",
                "Wait for it or stop it, or leave out --resume to start a separate run.",
            ) from None
        except OSError as error:
            raise output.unwritable(folder, error) from error
        yield


def _new_folder(root: Path, stamp: str) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = root / (stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


@contextmanager
def create(root: Path, run: Run) -> Iterator[Path]:
    """Store `run` in a new folder, which no other process can add to meanwhile."""
    try:
        folder = _new_folder(root, f"{run.started.astimezone(UTC):%Y%m%d-%H%M%S}")
    except OSError as error:
        raise output.unwritable(root, error) from error
    with _locked(folder):
        save(folder, run)
        yield folder


@contextmanager
def reopen(root: Path) -> Iterator[tuple[Path, Run]]:
    """The latest run that lacks samples, which no other process can add to meanwhile."""
    for folder in newest_first(root):
        if load(folder).missing():
            with _locked(folder):
                yield folder, load(folder)  # Its last writer may have added more by now.
            return
    raise AdelieError(
        f"There is no unfinished run to resume in {root.resolve()}.",
        "Leave out --resume to start a run, or change to the folder where the run was started.",
    )
