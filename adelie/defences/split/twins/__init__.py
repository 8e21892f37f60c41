# SPDX-License-Identifier: GPL-2.0-only
"""Check Split Kernel's linked code. This shares no code with the rewriter, only its list."""
