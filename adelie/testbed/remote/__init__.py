# SPDX-License-Identifier: GPL-2.0-only
"""The back end for machines that have a boot loader and are reached by SSH."""
