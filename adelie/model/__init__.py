# SPDX-License-Identifier: GPL-2.0-only
"""From counted events and their native prices to time. docs/model.md gives the reasons."""
