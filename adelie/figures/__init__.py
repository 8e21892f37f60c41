# SPDX-License-Identifier: GPL-2.0-only
"""Tables, figures and CSV, from stored results alone."""
