# SPDX-License-Identifier: GPL-2.0-only
"""Shuffler, which keeps the functions of a program moving."""
