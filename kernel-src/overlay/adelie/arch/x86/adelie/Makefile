# SPDX-License-Identifier: GPL-2.0-only

# Loading
obj-y += code.o elf.o entries.o frames.o functions.o home.o layout.o link.o pointers.o
obj-y += stubs.o sweep.o
# Running
obj-y += core.o generation.o mapper.o reaper.o sleepers.o stack.o stackinfo.o sysfs.o
obj-y += careful.o trampoline.o unwind.o

obj-$(CONFIG_ADELIE_RANDMOD) += randmod.o
obj-$(CONFIG_ADELIE_KUNIT_TEST) += tests/
