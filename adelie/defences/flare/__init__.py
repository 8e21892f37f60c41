# SPDX-License-Identifier: GPL-2.0-only
"""FLARE, which makes used and unused kernel addresses look alike."""
