// SPDX-License-Identifier: GPL-2.0-only
/* Reads a variable of the kernel without the GOT. */
#include "misfit.h"

noinline unsigned long misfit(void)
{
	unsigned long value;

	asm volatile("movq jiffies(%%rip), %0" : "=r" (value));
	return value;
}
