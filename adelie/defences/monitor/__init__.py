# SPDX-License-Identifier: GPL-2.0-only
"""In-monitor KASLR, which randomizes a guest's kernel from the host."""
