# SPDX-License-Identifier: GPL-2.0-only
"""The wholes in SHUFFLER's breakdown. Each is stored after a program's name and a comma."""

SHUFFLE_PHASES = "Time (ms)"
MEMORY = "Memory (MiB)"
