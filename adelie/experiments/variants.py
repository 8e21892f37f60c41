# SPDX-License-Identifier: GPL-2.0-only
"""The set-ups of the server that a definition can ask for by name."""

from collections.abc import Sequence

from adelie.errors import AdelieError
from adelie.experiments.randmod import MAX_PERIOD_MS
from adelie.results.schema import Variant

VANILLA = Variant(name="vanilla", label="Vanilla", kernel="vanilla")
AT_REST = Variant(
    name="rest", label="Adelie, at rest", kernel="kaslr", movable=True, baseline=VANILLA.name
)


def _moving(period_ms: int) -> Variant:
    if period_ms > MAX_PERIOD_MS:
        raise AdelieError(
            f"PERIODS_MS has {period_ms}, and randmod takes 1 to {MAX_PERIOD_MS} ms.",
            "Choose a shorter period in config.py.",
        )
    return AT_REST.model_copy(
        update={
            "name": f"{period_ms}ms",
            "label": f"Adelie, {period_ms} ms",
            "period_ms": period_ms,
        }
    )


def expand(names: Sequence[str], periods_ms: Sequence[int]) -> list[Variant]:
    """The variants behind these names. 'moving' stands for one at each period."""
    catalogue = {
        "vanilla": [VANILLA],
        "rest": [AT_REST],
        "stacks": [
            _moving(1).model_copy(update={"name": "stacks", "label": "Adelie, with stacks"})
        ],
        # For an experiment that runs randmod itself
        "kaslr": [Variant(name="kaslr", label="Adelie", kernel="kaslr")],
        "moving": [_moving(period) for period in sorted(periods_ms, reverse=True)],
    }
    return [variant for name in names for variant in catalogue[name]]
