# SPDX-License-Identifier: GPL-2.0-only
"""Read config.py, and explain its mistakes by line."""

import ast
import reprlib
import traceback
import types
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from adelie.core.errors import AdelieError
from adelie.core.paths import data_root
from adelie.core.text import decode
from adelie.settings import Settings, closest

MAX_BYTES = 1 << 20

_NAMES = [name.upper() for name in Settings.model_fields]
_SEE_DOCS = "Correct that line. docs/configuration.md describes every name."


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise AdelieError(
            f"Cannot read {path}: {error.strerror}.", "Check the path given to --config."
        ) from None
    if len(raw) > MAX_BYTES:
        raise AdelieError(
            f"{path} is larger than {MAX_BYTES >> 20} MiB, so it is not a configuration.",
            "Check the path given to --config.",
        )
    return decode(raw)


def _execute(path: Path) -> tuple[ast.Module, dict[str, Any]]:
    text = _read(path)
    namespace: dict[str, Any] = {"__file__": str(path), "__name__": "config"}
    try:
        tree = ast.parse(text, str(path))
        exec(compile(tree, str(path), "exec"), namespace)
    except SyntaxError as error:
        raise AdelieError(
            f"{path}, line {error.lineno or 1}: {error.msg}.",
            "Correct that line. The file is Python: NAME = value, with text in straight quotes.",
            excerpt=error.text or "",
        ) from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        hint = "Put text in quotes, and write True, False and None with a capital."
        raise AdelieError(
            f"{path}, line {lines[-1] if lines else 1}: {type(error).__name__}: {error}.",
            hint if isinstance(error, NameError) else _SEE_DOCS,
        ) from None

    # Python would accept these and do nothing.
    for statement in tree.body:
        match statement:
            case ast.AnnAssign(value=None) | ast.Expr(ast.Compare()):
                raise AdelieError(
                    f"{path}, line {statement.lineno}: `{ast.unparse(statement)}` sets nothing.",
                    "Write it with one equals sign, as in NUM_REQ = 1000.",
                )
    return tree, namespace


def _assigned(tree: ast.Module, namespace: dict[str, Any]) -> dict[str, int]:
    """The line of the last assignment to each name that is meant as a setting."""
    lines: dict[str, int] = {}
    read = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            lines[node.id] = max(node.lineno, lines.get(node.id, 0))
        elif isinstance(node, ast.Name):
            read.add(node.id)

    def is_helper(name: str) -> bool:
        used = name in read and name.upper() not in _NAMES
        return used or name.startswith("_") or isinstance(namespace[name], types.ModuleType)

    imported = {name: 1 for name in _NAMES if name in namespace}
    return imported | {n: line for n, line in lines.items() if n in namespace and not is_helper(n)}


def read_settings(path: Path) -> Settings:
    tree, namespace = _execute(path)
    lines = _assigned(tree, namespace)
    for name, line in lines.items():
        if name not in _NAMES:
            guess = closest(name, _NAMES)
            raise AdelieError(
                f"{path}, line {line}: there is no setting called {name}.",
                f"Did you mean {guess}?" if guess else f"The settings are {', '.join(_NAMES)}.",
            )
    try:
        settings = Settings(**{name.lower(): namespace[name] for name in lines})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]).upper()
        verb = "contains" if len(problem["loc"]) > 1 else "is"
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise AdelieError(
            f"{path}, line {lines[name]}: {name} {verb} {reprlib.repr(problem['input'])}: "
            f"{reason[0].lower()}{reason[1:]}",
            _SEE_DOCS,
        ) from None
    if settings.kernel_source:
        return settings.model_copy(update={"kernel_source": path.parent / settings.kernel_source})
    return settings


def load_settings(chosen: Path | None = None) -> Settings:
    """From the chosen file, or else config.py in the working folder, or else the checkout's."""
    if chosen:
        return read_settings(chosen)
    for path in (Path("config.py"), data_root() / "config.py"):
        if path.is_file():
            return read_settings(path)
    return Settings()
