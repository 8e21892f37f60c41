# SPDX-License-Identifier: GPL-2.0-only
"""The packages that this process has used, directly or in something that was built from them."""

import functools
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Literal

from packaging.requirements import Requirement


@dataclass(frozen=True, order=True)
class Input:
    origin: Literal["debian", "python", "rust"]
    name: str
    version: str
    sha256: str


_used: set[Input] = set()


def rest_on(inputs: Iterable[Input]) -> None:
    _used.update(list(inputs))


def used() -> set[Input]:
    return _used.copy()


def _installed_files(package: metadata.Distribution) -> str:
    """A wheel's own hash is not kept. Those of its files are, and pip and uv give the same."""
    lines = sorted(
        f"{file} {file.hash.value}\n"
        for file in package.files or ()
        if file.hash and file.parts[0] != ".." and not file.parts[0].endswith(".dist-info")
    )
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _required_by(package: metadata.Distribution) -> Iterator[metadata.Distribution]:
    for need in map(Requirement, package.requires or ()):
        if not need.marker or need.marker.evaluate({"extra": ""}):
            yield metadata.distribution(need.name)


@functools.cache
def python_packages() -> frozenset[Input]:
    """All that this program requires, as they are installed."""
    found: dict[str, Input] = {}
    waiting = list(_required_by(metadata.distribution("adelie-lts")))
    while waiting:
        package = waiting.pop()
        if (name := package.name) not in found:
            found[name] = Input("python", name, package.version, _installed_files(package))
            waiting += _required_by(package)
    return frozenset(found.values())
