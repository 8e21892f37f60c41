# SPDX-License-Identifier: GPL-2.0-only
"""Sort gadgets into classes, and modules into the rows of Table 2, as gadgets/ defines them."""

import re
from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict

from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.core.text import read_toml

Gadget = tuple[str, ...]
"""Its instructions, the last of which is a return."""

_PREFIXES = re.compile(r"(?:(?:lock|rep\w*|bnd|notrack|xacquire|xrelease) )*")


class Category(StrEnum):
    CLEAN = "every kind, without side effects"
    SIDE_EFFECTS = "every kind, with side effects"
    LACKING = "lacks a kind"


class Kind(BaseModel):
    model_config = ConfigDict(extra="forbid")

    starts: re.Pattern[str]
    undoes: re.Pattern[str]


class Definitions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    classes: dict[str, re.Pattern[str]]
    kinds: dict[str, Kind]
    leaves: re.Pattern[str]
    harmless: re.Pattern[str]

    @classmethod
    def read(cls) -> Self:
        folder = data_dir("gadgets")
        try:
            classes, criterion = (
                read_toml(folder / name) for name in ("classes.toml", "table2.toml")
            )
            return cls(classes={**classes, "other": re.compile(".*")}, **criterion)
        except (ValueError, TypeError) as error:
            raise AdelieError(
                f"The definitions in {folder} cannot be used.",
                "Correct them: docs/adelie/gadgets.md describes them.",
                excerpt=str(error),
            ) from error

    def count_classes(self, gadgets: Iterable[Gadget]) -> dict[str, int]:
        counts = dict.fromkeys(self.classes, 0)
        known: dict[str, str] = {}
        for gadget in gadgets:
            mnemonic = _PREFIXES.sub("", gadget[0], count=1).partition(" ")[0]
            if mnemonic not in known:
                known[mnemonic] = next(n for n, p in self.classes.items() if p.fullmatch(mnemonic))
            counts[known[mnemonic]] += 1
        return counts

    def _tails(self, kind: Kind, gadgets: Iterable[Gadget]) -> list[Gadget]:
        """What follows the first instruction in each gadget of this kind."""
        return [
            gadget[1:]
            for gadget in gadgets
            if kind.starts.fullmatch(gadget[0])
            and not any(kind.undoes.fullmatch(i) or self.leaves.fullmatch(i) for i in gadget[1:])
        ]

    def categorize(self, gadgets: Collection[Gadget]) -> Category:
        by_kind = [self._tails(kind, gadgets) for kind in self.kinds.values()]
        if not all(by_kind):
            return Category.LACKING
        clean = all(
            any(all(map(self.harmless.fullmatch, tail)) for tail in tails) for tails in by_kind
        )
        return Category.CLEAN if clean else Category.SIDE_EFFECTS
