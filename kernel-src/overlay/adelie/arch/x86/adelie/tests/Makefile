# SPDX-License-Identifier: GPL-2.0-only

obj-y += allocator.o counts.o sweep.o
