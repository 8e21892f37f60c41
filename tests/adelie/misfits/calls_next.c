// SPDX-License-Identifier: GPL-2.0-only
/* Learns where it is from a call that never returns. */
#include "misfit.h"

noinline unsigned long misfit(void)
{
	unsigned long here;

	asm volatile("2: call 1f\n1: popq %0\n"
		     ".pushsection .discard.intra_function_calls\n.long 2b\n.popsection"
		     : "=r" (here), ASM_CALL_CONSTRAINT);
	return here >= PAGE_OFFSET;
}
