# SPDX-License-Identifier: GPL-2.0-only
"""Split Kernel, which is hardened only for those who are bound to it."""
