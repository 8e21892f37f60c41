# SPDX-License-Identifier: GPL-2.0-only
"""Which commit of the project this is."""

import functools
import re
import shutil

from adelie.core import process
from adelie.core.paths import data_root

# In `git status`: the user's settings, and what the user has put beside the project's folders
_THE_USERS = re.compile(r' ?M+ +config\.py|\?\? [^/]*/?"?')


@functools.cache
def commit() -> str:
    """With "-changed" if a checkout differs from it. Empty if nothing tells."""
    root = data_root()
    if (root / ".git").exists() and shutil.which("git"):
        git = ("git", "--no-optional-locks", "-C", str(root))
        head = process.output(*git, "rev-parse", "HEAD")[:12]
        changes = process.output(*git, "status", "--porcelain").splitlines()
        return head if not head or all(map(_THE_USERS.fullmatch, changes)) else f"{head}-changed"
    # `git archive` fills this file in.
    stamp = re.match(r"[0-9a-f]{12}", (root / "artifact/COMMIT").read_text(encoding="utf-8"))
    return stamp[0] if stamp else ""
