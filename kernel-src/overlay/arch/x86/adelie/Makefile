# SPDX-License-Identifier: GPL-2.0-only

# Loading
obj-y += elf.o functions.o layout.o link.o stubs.o sweep.o
# Running
obj-y += core.o generation.o mapper.o sysfs.o trampoline.o unwind.o

obj-$(CONFIG_ADELIE_RANDMOD) += randmod.o
