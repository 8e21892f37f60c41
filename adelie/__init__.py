# SPDX-License-Identifier: GPL-2.0-only
"""Build, boot and measure Adelie kernels.

This file imports nothing: adelie.bootstrap has to load before the dependencies are installed.
"""
