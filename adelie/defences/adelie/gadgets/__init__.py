# SPDX-License-Identifier: GPL-2.0-only
"""The gadget census. It counts and classifies, and puts out no gadget, address or chain."""

CATEGORIES = "Table 2"
"""The whole in a stored census that counts modules. The others count gadgets."""
