# SPDX-License-Identifier: GPL-2.0-only
"""Turn benchmark/name/experiment.toml into a plan.

A definition is a plan in which variants are given by name, and in which any value may be a
choice: `{ quick = …, full = …, setting = "…" }`.
"""

from typing import Any

from adelie.core.errors import AdelieError
from adelie.core.text import read_toml
from adelie.experiments import counting
from adelie.experiments.variants import expand, shared_sets
from adelie.results.schema import Plan, Size
from adelie.settings import Settings, definition_file

_CHOICE_KEYS = {"quick", "full", "setting"}


def _choose(value: Any, settings: Settings, size: Size) -> Any:
    if isinstance(value, list):
        return [_choose(item, settings, size) for item in value]
    if not isinstance(value, dict):
        return value
    if value and value.keys() <= _CHOICE_KEYS:
        chosen = getattr(settings, value["setting"]) if "setting" in value else None
        return value.get(size) if chosen is None else chosen
    return {key: _choose(item, settings, size) for key, item in value.items()}


def load_plan(name: str, settings: Settings, size: Size) -> Plan:
    path = definition_file(name)
    try:
        fields = _choose(read_toml(path), settings, size)
        fields["axes"] = [{"name": key, **axis} for key, axis in fields.get("axes", {}).items()]
        fields.pop("on_request", None)
        sets = _choose(shared_sets(), settings, size) | fields.pop("variants", {})
        for series in fields["series"]:
            series["variants"] = expand(series["variants"], sets)
            if series["clock"] == "events":
                series["metrics"] = counting.METRICS
        return Plan.model_validate({"name": name, **fields})
    except (OSError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise AdelieError(
            f"The definition {path} cannot be used.",
            "Correct it: docs/experiments.md describes the fields.",
            excerpt=f"{type(error).__name__}: {error}",
        ) from error
