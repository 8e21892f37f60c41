# SPDX-License-Identifier: GPL-2.0-only
#
# From the bottom up: a file includes the headers of those before it, and of
# none after it.

# A tracer's callback may be in a module, and so would come back here.
ccflags-remove-y += $(CC_FLAGS_FTRACE)

obj-y += core.o

# The way in and out, and the tables that it reads
obj-y += trampoline.o careful.o vault.o

# Page tables
obj-y += mapper.o

# Generations and stacks
obj-y += wakeup.o stack.o pool.o stackinfo.o cpus.o
obj-y += generation.o dormancy.o unwind.o sleepers.o reaper.o

# Loading
obj-y += load.o elf.o functions.o home.o code.o pointers.o entries.o frames.o stubs.o
obj-y += alias.o layout.o link.o sweep.o

# Policy
obj-y += move.o sysfs.o
obj-$(CONFIG_ADELIE_RANDMOD) += randmod.o

obj-$(CONFIG_ADELIE_KUNIT_TEST) += tests/
