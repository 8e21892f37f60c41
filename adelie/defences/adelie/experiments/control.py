# SPDX-License-Identifier: GPL-2.0-only
"""CONTROL: IOCTL's load with no Adelie in it, to test the method on this machine."""

from adelie.defences.adelie.experiments.ioctl import NullIoctl

EXPERIMENT = NullIoctl
