// SPDX-License-Identifier: GPL-2.0-only
/* Goes to a stack of its own and back, as a coroutine does. */
#include "misfit.h"

noinline unsigned long misfit(void)
{
	static long stack[1024];
	long *other = stack + ARRAY_SIZE(stack);

	local_irq_disable();
	asm volatile("xchgq %0, %%rsp\nxchgq %0, %%rsp" : "+r" (other));
	local_irq_enable();
	return other == stack + ARRAY_SIZE(stack);
}
