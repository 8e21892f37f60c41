# SPDX-License-Identifier: GPL-2.0-only
"""What experiments are made of.

NAME is defined in benchmark/name/. It is carried out by the module name.py, in a defence's
experiments/ or, if it belongs to none, here.
"""

import importlib
import importlib.util
from pathlib import Path

from adelie.core import parts
from adelie.core.errors import AdelieError
from adelie.experiments.base import Experiment
from adelie.results.schema import Plan
from adelie.testbed import Testbed


def find_experiment(name: str) -> type[Experiment]:
    module = name.lower()
    found = parts.modules(f"experiments.{module}")
    if importlib.util.find_spec(f"{__name__}.{module}"):
        found.append(importlib.import_module(f"{__name__}.{module}"))
    kinds: list[type[Experiment]] = [m.EXPERIMENT for m in found if hasattr(m, "EXPERIMENT")]
    if len(kinds) != 1:
        raise AdelieError(
            f"The experiment {name} has {len(kinds) or 'no'} modules that set EXPERIMENT.",
            f"Give it one, such as adelie/experiments/{module}.py. docs/experiments.md says how.",
        )
    return kinds[0]


def create_experiment(plan: Plan, testbed: Testbed, scratch: Path) -> Experiment:
    return find_experiment(plan.name)(plan, testbed, scratch)
