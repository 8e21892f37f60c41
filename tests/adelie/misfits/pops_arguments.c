// SPDX-License-Identifier: GPL-2.0-only
/* Its assembly takes its own argument off the stack. */
#include "misfit.h"

void taker(void);
ASSEMBLY(taker, "movq 8(%rsp), %rax\nret $8\nint3");

noinline unsigned long misfit(void)
{
	long before, after;

	asm volatile("movq %%rsp, %0\npushq $1\n" CALL_NOSPEC "\nmovq %%rsp, %1"
		     : "=&r" (before), "=r" (after), ASM_CALL_CONSTRAINT
		     : THUNK_TARGET(VIA_POINTER(taker)) : "rax");
	return before == after;
}
STACK_FRAME_NON_STANDARD(misfit);
