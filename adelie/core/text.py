# SPDX-License-Identifier: GPL-2.0-only
"""Text from a file that a user saved."""

import io
import json
import tomllib
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit


def decode(raw: bytes) -> str:
    """Editors on Windows save UTF-8 with a mark, UTF-16 with or without, or their code page."""
    encodings = [json.detect_encoding(raw), "cp1252", "latin-1"]
    return UnicodeDammit(raw, user_encodings=encodings).unicode_markup or ""


def read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(io.StringIO(decode(path.read_bytes()), newline=None).read())
