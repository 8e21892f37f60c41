// SPDX-License-Identifier: GPL-2.0-only
/* Reads from a text section, where a constant could be mistaken for a branch. */
#include "misfit.h"

noinline unsigned long misfit(void)
{
	unsigned long value;

	asm volatile("1: movq 1b(%%rip), %0" : "=r" (value));
	return value;
}
