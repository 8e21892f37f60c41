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
obj-y += draw.o mapper.o near.o place.o

# Generations and stacks
obj-y += wakeup.o stack.o pool.o stackinfo.o cpus.o
obj-y += generation.o dormancy.o unwind.o diversions.o sleepers.o reaper.o
obj-y += leaps.o leap.o

# Loading
obj-y += load.o elf.o functions.o shuffle.o livepatch.o home.o code.o
obj-y += pointers.o entries.o operands.o bare.o frames.o setjmp.o
obj-y += wrappers.o stubs.o alias.o layout.o link.o sweep.o

# Tracers and debuggers
obj-$(CONFIG_DYNAMIC_FTRACE) += ftrace.o
obj-$(CONFIG_KPROBES) += kprobes.o
obj-$(CONFIG_VMCORE_INFO) += vmcore.o

# Policy
obj-y += move.o mover.o list.o policy.o sysfs.o
obj-$(CONFIG_ADELIE_RANDMOD) += randmod.o

obj-$(CONFIG_ADELIE_KUNIT_TEST) += tests/
