# SPDX-License-Identifier: GPL-2.0-only
"""Files for the user. If one cannot be written, as on a full disk, the old ones all stay."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adelie.core.errors import AdelieError


def unwritable(place: Path, error: OSError) -> AdelieError:
    return AdelieError(
        f"Cannot write to {place}: {error.strerror or error}.",
        "Free some space there, or choose a place that you can write to.",
    )


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder, whose files take their places in `folder` once all of them are whole."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".adelie-", dir=folder) as name:
            yield Path(name)
            drafts = {draft: folder / draft.name for draft in Path(name).iterdir()}
            for draft, final in drafts.items():
                # Some file systems tell only now that they are full.
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                if final.is_file():
                    shutil.copymode(final, draft)
            for draft, final in drafts.items():
                draft.replace(final)
    except OSError as error:
        raise unwritable(folder, error) from error


def write_file(path: Path, content: bytes) -> None:
    """A link is followed. A pipe or a device, such as /dev/stdout, is written in place."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    target = Path(os.path.realpath(path))
    with replacing(target.parent) as drafts:
        (drafts / target.name).write_bytes(content)
