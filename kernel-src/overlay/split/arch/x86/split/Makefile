# SPDX-License-Identifier: GPL-2.0-only

obj-y += checks.o report.o

split-y := gate.o patching.o sysfs.o tasks.o uids.o
split-$(CONFIG_NET) += interfaces.o
obj-$(CONFIG_SPLIT_KERNEL) += $(split-y)
