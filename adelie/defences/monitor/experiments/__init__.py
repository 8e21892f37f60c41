# SPDX-License-Identifier: GPL-2.0-only
"""One module for each of this defence's folders in benchmark/."""
