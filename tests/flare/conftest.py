# SPDX-License-Identifier: GPL-2.0-only
"""FLARE's kernel is Adelie's, and is tested with the same probe."""

from ..adelie.conftest import booted, server  # noqa: F401 (fixtures)
