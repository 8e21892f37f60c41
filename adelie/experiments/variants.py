# SPDX-License-Identifier: GPL-2.0-only
"""The set-ups of the server that a definition can ask for by name, from the variants.toml files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from adelie.core import parts
from adelie.core.errors import AdelieError
from adelie.core.text import read_toml
from adelie.results.schema import Variant
from adelie.testbed.moving import MAX_PERIOD_MS

Sets = Mapping[str, Sequence[Mapping[str, Any]]]
"""By the name of each set, the fields of its variants."""

_FILE = "variants.toml"


def shared_sets() -> Sets:
    sets: dict[str, Any] = {}
    for path in (Path(__file__).with_name(_FILE), *parts.files(_FILE)):
        sets |= read_toml(path)
    return sets


def _by_period(fields: Mapping[str, Any]) -> list[Variant]:
    """A list of periods stands for a variant at each, from the longest down."""
    periods = fields.get("period_ms")
    if not isinstance(periods, list):
        return [Variant(**fields)]
    if max(periods) > MAX_PERIOD_MS:
        raise AdelieError(
            f"PERIODS_MS has {max(periods)}, and randmod takes 1 to {MAX_PERIOD_MS} ms.",
            "Choose a shorter period in config.py.",
        )

    def at(period_ms: int) -> Variant:
        texts = {key: fields[key].format(period_ms=period_ms) for key in ("name", "label")}
        return Variant(**{**fields, **texts, "period_ms": period_ms})

    return [at(period) for period in sorted(periods, reverse=True)]


def expand(names: Sequence[str], sets: Sets) -> list[Variant]:
    """The variants behind these names. One whose baseline is not among them has none."""
    if unknown := [name for name in names if name not in sets]:
        raise ValueError(f"there are no variants called {unknown[0]}; there are {', '.join(sets)}")
    variants = [each for name in names for fields in sets[name] for each in _by_period(fields)]
    present = [variant.name for variant in variants]
    if twice := [name for name in present if present.count(name) > 1]:
        raise ValueError(f"two variants of one series are called {twice[0]}")
    return [
        variant if variant.baseline in present else variant.model_copy(update={"baseline": None})
        for variant in variants
    ]
