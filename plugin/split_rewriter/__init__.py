# SPDX-License-Identifier: GPL-2.0-only
"""Split Kernel's rewriter, which kbuild runs on GCC's assembly for each C file.

It starts once for every object, so it imports as little as it can. docs/split.md has the contract.
"""
