# SPDX-License-Identifier: GPL-2.0-only
"""The phases of a boot, as BOOT stores them and its figures read them."""

PHASES = "Phases (ms)"
"""The whole in a sample's breakdown."""
