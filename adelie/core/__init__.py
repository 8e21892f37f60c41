# SPDX-License-Identifier: GPL-2.0-only
"""What every other part needs: errors, paths, the cache, processes and progress."""
