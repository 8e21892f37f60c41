# SPDX-License-Identifier: GPL-2.0-only
"""The experiments. NAME is defined in benchmark/name/ and carried out by the module name.py."""

import importlib
from pathlib import Path

from adelie.experiments.base import Experiment
from adelie.results.schema import Plan
from adelie.testbed import Testbed


def create_experiment(plan: Plan, testbed: Testbed, scratch: Path) -> Experiment:
    kind: type[Experiment] = importlib.import_module(f"{__name__}.{plan.name.lower()}").EXPERIMENT
    return kind(plan, testbed, scratch)
