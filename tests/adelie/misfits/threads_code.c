// SPDX-License-Identifier: GPL-2.0-only
/* Its assembly jumps on through a pointer, many times and with no stack. */
#include "misfit.h"

long step(long left, void *next);

ASSEMBLY(step, "movl $1, %eax\ndecq %rdi\njz 1f\njmp __x86_indirect_thunk_rsi\n1:" ASM_RET);

noinline unsigned long misfit(void)
{
	return step(10000, step);
}
