// SPDX-License-Identifier: GPL-2.0-only
/* The assembly itself adds to the address of a stub. */
#include "misfit.h"

typedef int stub(void);
stub low, high, *after_low(void);

ASSEMBLY(low, "movl $40, %eax\n" ASM_RET);
ASSEMBLY(high, "movl $41, %eax\n" ASM_RET);
ASSEMBLY(after_low, "movq $low, %rax\naddq $16, %rax\n" ASM_RET);

noinline unsigned long misfit(void)
{
	return after_low()() == high();
}
