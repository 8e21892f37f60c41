# SPDX-License-Identifier: GPL-2.0-only
"""What a guest's page tables give away, as seen from outside the guest."""
