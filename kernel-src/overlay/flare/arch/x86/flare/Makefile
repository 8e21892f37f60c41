# SPDX-License-Identifier: GPL-2.0-only

obj-y += dummies.o conflicts.o image.o ranges.o split.o sysfs.o trampoline.o window.o zones.o
