// SPDX-License-Identifier: GPL-2.0-only
/* Takes the address of a place inside a function, where no wrapper can stand in. */
#include "misfit.h"

noinline unsigned long misfit(void)
{
	unsigned long value;

	asm volatile("movq $1f, %0\n1:" : "=r" (value));
	return value;
}
