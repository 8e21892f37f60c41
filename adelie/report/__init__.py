# SPDX-License-Identifier: GPL-2.0-only
"""The paper's claims, a verdict on each, and the page that shows them."""
