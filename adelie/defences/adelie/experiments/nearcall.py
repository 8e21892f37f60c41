# SPDX-License-Identifier: GPL-2.0-only
"""NEARCALL: IOCTL's count, where a return thunk keeps drivers in the near range."""

from adelie.defences.adelie.experiments.ioctl import NullIoctl

EXPERIMENT = NullIoctl
