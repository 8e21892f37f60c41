# SPDX-License-Identifier: GPL-2.0-only
"""One package for each defence. adelie.core.parts says how the shared layers find them."""
