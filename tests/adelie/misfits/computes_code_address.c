// SPDX-License-Identifier: GPL-2.0-only
/* Makes a pointer to its own code without a relocation. */
#include "misfit.h"

noinline unsigned long misfit(void)
{
	unsigned long value;

	asm volatile("1: leaq 1b(%%rip), %0" : "=r" (value));
	return value;
}
