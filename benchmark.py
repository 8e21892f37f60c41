#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-only
"""Run the experiments that config.py names. The same as `adelie bench`."""

import sys

from adelie.bootstrap import main

if __name__ == "__main__":
    main(["bench", *sys.argv[1:]])
