// SPDX-License-Identifier: GPL-2.0-only
/* Its assembly leaves the result in the place of an argument. */
#include "misfit.h"

void twice(void);
ASSEMBLY(twice, "shlq 8(%rsp)\n" ASM_RET);

noinline unsigned long misfit(void)
{
	long value;

	asm volatile("pushq $21\n" CALL_NOSPEC "\npopq %0"
		     : "=r" (value), ASM_CALL_CONSTRAINT : THUNK_TARGET(VIA_POINTER(twice)) : "cc");
	return value == 42;
}
