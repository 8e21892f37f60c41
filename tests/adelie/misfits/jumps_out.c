// SPDX-License-Identifier: GPL-2.0-only
/* An asm statement leaves a C function, behind the compiler's back. */
#include "misfit.h"

static __used int real(void)
{
	return 42;
}

static int __attribute__((noipa)) forward(void)
{
	asm volatile("jmp real");
	return 0;
}

noinline unsigned long misfit(void)
{
	return forward() == 42;
}
