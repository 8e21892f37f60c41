# SPDX-License-Identifier: GPL-2.0-only
"""Stored results: their schema, and the folders that hold them."""
