# SPDX-License-Identifier: GPL-2.0-only
"""The kernels and the series that exist, as kernel-src/kernels.toml lists them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints, ValidationError

from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.core.text import read_toml

FILE = "kernel-src/kernels.toml"

# A kernel's trees are a folder of its name, beside these.
_RESERVED = {"pristine", "fingerprint"}

_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
_Option = Annotated[str, StringConstraints(pattern=r"^CONFIG_[A-Za-z0-9_]+$")]
_InTree = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]*(/\w[\w.+-]*)*$")]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Series(_Table):
    needs: tuple[_Name, ...] = ()
    plugin: dict[_InTree, tuple[str, ...]] = Field(default_factory=dict)
    """For a folder of the kernel tree, patterns of the files in plugin/ that go there."""


class Flavour(_Table):
    fragments: tuple[_Name, ...] = Field(min_length=1)
    series: tuple[_Name, ...] = ()
    """In the order in which they apply, with those that they need."""
    movable: StrictBool = True
    """MOVABLE_MODULES chooses what can move, if anything can. Otherwise its fragments do."""
    serves: StrictBool = True
    """It has the drivers that the server needs."""


class Catalogue(_Table):
    box: tuple[_Name, ...] = Field(min_length=1)
    series: dict[_Name, Series] = Field(default_factory=dict)
    kernels: dict[_Name, Flavour]
    products: dict[_Option, tuple[_InTree, ...]] = Field(default_factory=dict)
    """Further files to keep of a kernel that has the option on."""

    def with_needs(self, names: Iterable[str], wanted_by: str = "") -> tuple[str, ...]:
        """These series, each once and after those that it needs."""
        order: dict[str, None] = {}

        def add(name: str, path: tuple[str, ...]) -> None:
            if name not in self.series:
                place = f"series.{path[-1]}" if path else wanted_by
                raise ValueError(f"{place}: there is no [series.{name}]")
            if name in path:
                raise ValueError(f"series need each other: {' needs '.join((*path, name))}")
            for needed in self.series[name].needs:
                add(needed, (*path, name))
            order.setdefault(name)

        for name in names:
            add(name, ())
        return tuple(order)


def _resolved(listed: Catalogue) -> Catalogue:
    listed.with_needs(listed.series)
    if reserved := sorted(_RESERVED & listed.kernels.keys()):
        raise ValueError(f"kernels.{reserved[0]}: the cache has another use for that name")
    if unknown := [name for name in listed.box if name not in listed.kernels]:
        raise ValueError(f"box: there is no [kernels.{unknown[0]}]")
    kernels = {
        name: flavour.model_copy(
            update={"series": listed.with_needs(flavour.series, f"kernels.{name}")}
        )
        for name, flavour in listed.kernels.items()
    }
    return listed.model_copy(update={"kernels": kernels})


@cache
def _read(path: Path) -> Catalogue:
    try:
        fields = read_toml(path)
        return _resolved(Catalogue.model_validate(fields))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
    except (OSError, ValueError) as error:
        problems = [str(error)]
    raise AdelieError(
        f"{FILE} cannot be used.",
        "Correct it: CONTRIBUTING.md describes the fields.",
        excerpt="\n".join(problems),
    )


def read_catalogue() -> Catalogue:
    """The file is read once, so that an edit does not change a run."""
    return _read(data_dir("kernel-src") / "kernels.toml")


class Kernels(Mapping[str, Flavour]):
    """Reads the file when it is first asked, so that a mistake there is no failed import."""

    def __getitem__(self, name: str) -> Flavour:
        return read_catalogue().kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(read_catalogue().kernels)

    def __len__(self) -> int:
        return len(read_catalogue().kernels)
