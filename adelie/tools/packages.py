# SPDX-License-Identifier: GPL-2.0-only
"""The sets of vms/packages.toml. Each is pinned to exact files when it is first needed."""

import functools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter

from adelie.core import cache, inputs, process, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import archived, cache_dir, data_dir
from adelie.core.text import read_toml
from adelie.tools import mirror
from adelie.tools.download import GoneError, get_checked, has_hash
from adelie.tools.resolve import Index, Pin

_PINS = TypeAdapter(list[Pin])
_DOWNLOADS = 6  # At a time


class Wanted(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    packages: list[str]
    essential: bool = False
    skip: list[str] = []
    source: bool = False
    commands: dict[str, str] = {}


def wanted_sets() -> dict[str, Wanted]:
    path = data_dir("vms") / "packages.toml"
    try:
        return TypeAdapter(dict[str, Wanted]).validate_python(read_toml(path))
    except (OSError, ValueError) as error:
        raise AdelieError(
            f"{path} cannot be used.",
            "Correct it: docs/tools.md describes the fields.",
            excerpt=str(error),
        ) from error


@functools.cache
def _index(source: bool) -> Index:
    # Sources come from the release alone, or what is measured would change from week to week.
    suites = [mirror.RELEASE] if source else list(mirror.SUITES)
    name = mirror.SOURCES if source else mirror.BINARIES
    with progress.task("Reading Debian's index", seconds=10):
        return Index((mirror.SUITES[suite], mirror.index(suite, name)) for suite in suites)


def _resolve(wanted: Wanted) -> list[Pin]:
    index = _index(wanted.source)
    if wanted.source:
        return index.sources(wanted.packages)
    essential = index.essential if wanted.essential else ()
    return index.binaries([*wanted.packages, *essential], wanted.skip)


def _pin_file(name: str, wanted: Wanted) -> str:
    choice = wanted.model_dump_json(exclude={"commands"})
    return f"{name}-{cache.digest(mirror.RELEASE, choice)}.json"


def _read_pins(path: Path) -> list[Pin]:
    try:
        return _PINS.validate_json(path.read_bytes())
    except ValueError:
        raise AdelieError(f"{path} is damaged.", "Delete it, and try again.") from None


def _copies(pin: Pin) -> Iterator[Path]:
    yield from filter(Path.is_file, [archived("debian") / pin.file])
    yield from filter(Path.is_file, (e / pin.file for e in cache_dir().glob("packages/*/*")))


def _obtain(folder: Path, pin: Pin) -> None:
    if copy := next((path for path in _copies(pin) if has_hash(path, pin.sha256)), None):
        shutil.copyfile(copy, folder / pin.file)
        return
    if (archived("debian") / pin.file).exists():
        raise AdelieError(
            f"{archived('debian') / pin.file} is damaged.", "Unpack the archive again."
        )
    try:
        content = get_checked(mirror.address(pin.archive, pin.path), pin.sha256)
    except GoneError as error:
        raise AdelieError(
            f"{error.cause} Debian has probably replaced {pin.name} {pin.version}.",
            "Run `adelie tools --update` to go on with the current packages.",
        ) from None
    (folder / pin.file).write_bytes(content)


@dataclass(frozen=True)
class PackageSet:
    name: str
    wanted: Wanted
    pins: list[Pin]

    @property
    def key(self) -> str:
        return cache.digest(*(pin.sha256 for pin in self.pins))

    def files(self) -> list[Path]:
        """One for each pin. They are kept, because Debian does not keep them."""

        def fill(folder: Path) -> None:
            title = f"Fetching Debian's packages for '{self.name}'"
            with progress.task(title, len(self.pins)) as task:
                for _ in process.in_threads(partial(_obtain, folder), self.pins, _DOWNLOADS):
                    task.advance()

        folder = cache.entry(f"packages/{self.name}", self.key, fill, keep=2)
        return [folder / pin.file for pin in self.pins]

    def export(self, folder: Path) -> None:
        """In the form that `archived` finds."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _pin_file(self.name, self.wanted)).write_bytes(_PINS.dump_json(self.pins))
        for file in self.files():
            shutil.copyfile(file, folder / file.name)


def package_set(name: str) -> PackageSet:
    wanted = wanted_sets()[name]
    path = archived("debian") / _pin_file(name, wanted)
    if not path.exists():
        path = cache_dir() / "pins" / path.name
    if not path.exists():
        with cache.lock("pins", "reading Debian's index"):
            if not path.exists():
                cache.write_atomically(path, _PINS.dump_json(_resolve(wanted)))
    pins = _read_pins(path)
    inputs.rest_on(inputs.Input("debian", pin.name, pin.version, pin.sha256) for pin in pins)
    return PackageSet(name, wanted, pins)


def current_set(name: str) -> PackageSet:
    """What Debian has today, whatever is pinned. An archived copy has only its own."""
    if archived("debian").exists():
        return package_set(name)
    wanted = wanted_sets()[name]
    return PackageSet(name, wanted, _resolve(wanted))


def update() -> list[str]:
    """Pin the sets that are in use anew, and say what changed."""
    if archived("debian").exists():
        raise AdelieError(
            f"This copy uses the packages that were archived with it, in {archived('debian')}.",
            "Move that folder away to use Debian's current ones.",
        )
    with cache.lock("pins", "reading Debian's index"):
        sets = {cache_dir() / "pins" / _pin_file(*each): each[1] for each in wanted_sets().items()}
        fresh = {path: _resolve(wanted) for path, wanted in sets.items() if path.exists()}
        changes = set()
        for path, pins in fresh.items():
            before = {pin.name: pin.version for pin in _read_pins(path)}
            changes |= {
                f"{pin.name}\t{before.get(pin.name, '-')}\t{pin.version}"
                for pin in pins
                if before.get(pin.name) != pin.version
            }
            cache.write_atomically(path, _PINS.dump_json(pins))
    return sorted(changes)
