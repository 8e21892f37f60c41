// SPDX-License-Identifier: GPL-2.0-only
/* Reads its own per-CPU variable the way that assembly does. */
#include "misfit.h"

DEFINE_PER_CPU(unsigned long, misfit_counter) = 1;

noinline unsigned long misfit(void)
{
	unsigned long value;

	asm volatile("movq %%gs:misfit_counter(%%rip), %0" : "=r" (value));
	return value;
}
