# SPDX-License-Identifier: GPL-2.0-only
"""NEARMOVE: MOVE's count, where a return thunk keeps drivers in the near range."""

from adelie.defences.adelie.experiments.move import Move

EXPERIMENT = Move
