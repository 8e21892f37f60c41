# SPDX-License-Identifier: GPL-2.0-only
"""The papers' claims, as artifact/claims.toml states them."""

import math
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.core.text import read_toml
from adelie.results.schema import Clock, Name, Point


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Margin(_Strict):
    """The range in which a metric's comparison with the baseline, or its mean, has to lie."""

    clock: Clock = "wall"
    metric: Name
    of: Literal["ratio", "difference", "mean"] = "ratio"
    at_least: float = -math.inf
    at_most: float = math.inf
    about: float | None = None
    """The cost that the paper gives, in the margin's terms."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.at_most < self.at_least or self.at_most == -self.at_least == math.inf:
            raise ValueError("a margin needs at_least, at_most or both, in that order")
        return self


class Claim(_Strict):
    id: Name
    defence: str
    """A key of `papers`."""
    source: str
    text: str
    paper: str
    """The paper's own value."""
    note: str = ""
    main: bool = False
    """One of the paper's main results, which the report opens with."""
    timeless: bool = False
    """It is not about time, so a count can decide it."""
    needs: str = ""
    """What an experiment would take, where there is none."""

    experiment: Name | None = None
    figure: Name | None = None
    """If it is not the experiment's first."""
    variants: list[Name] = []
    """All that the margin can be applied to, if this is empty."""
    point: Point = {}
    needs_option: Name | None = None
    """An option of the experiment without which its results do not bear on the claim."""
    margins: list[Margin] = []
    differs_by_design: bool = False

    @model_validator(mode="after")
    def _measured_or_explained(self) -> Self:
        explained = self.margins or self.needs or self.differs_by_design
        if bool(self.experiment) != bool(self.margins) or not explained:
            raise ValueError("a claim has an experiment and margins, or says what it needs")
        return self


class _File(_Strict):
    papers: dict[str, str] = {}
    claim: list[Claim]


def _read() -> _File:
    path = data_dir("artifact") / "claims.toml"
    try:
        return _File.model_validate(read_toml(path))
    except (OSError, ValueError) as error:
        raise AdelieError(
            f"The claims in {path} cannot be used.",
            "Correct them: docs/report.md describes the fields.",
            excerpt=str(error),
        ) from error


def read_claims() -> list[Claim]:
    return _read().claim


def read_papers() -> dict[str, str]:
    """The title of each defence's paper."""
    return _read().papers
