# SPDX-License-Identifier: GPL-2.0-only
"""The wholes in a sample's breakdown, as BOOT stores them and its figures read them."""

PHASES = "Phases (ms)"
COUNTED_PHASES = "Phases (millions of instructions)"
