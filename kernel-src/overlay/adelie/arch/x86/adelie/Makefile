# SPDX-License-Identifier: GPL-2.0-only
#
# From the bottom up: a file includes the headers of those before it, and of
# none after it.

obj-y += core.o

# Page tables
obj-y += mapper.o

# Generations and stacks
obj-y += trampoline.o careful.o
obj-y += wakeup.o stack.o stackinfo.o generation.o reaper.o unwind.o sleepers.o

# Loading
obj-y += load.o elf.o functions.o home.o code.o pointers.o entries.o frames.o stubs.o
obj-y += alias.o layout.o link.o sweep.o

# Policy
obj-y += move.o sysfs.o
obj-$(CONFIG_ADELIE_RANDMOD) += randmod.o

obj-$(CONFIG_ADELIE_KUNIT_TEST) += tests/
