#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-only
"""Draw the figures of the latest run. The same as `adelie plot`."""

import sys

from adelie.bootstrap import main

if __name__ == "__main__":
    main(["plot", *sys.argv[1:]])
