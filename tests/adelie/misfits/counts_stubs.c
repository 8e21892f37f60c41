// SPDX-License-Identifier: GPL-2.0-only
/* Finds a stub by its distance from another. Each is called by name too. */
#include "misfit.h"

int even(void), odd(void);
ASSEMBLY(even, "movl $20, %eax\n" ASM_RET);
ASSEMBLY(odd, "movl $21, %eax\n" ASM_RET);

noinline unsigned long misfit(void)
{
	int (*next)(void) = (void *)VIA_POINTER(even) + 16;

	return next() == odd();
}
