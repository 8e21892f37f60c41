// SPDX-License-Identifier: GPL-2.0-only
/* Exports the first of a row of stubs, and leaves the counting to others. */
#include "misfit.h"

int first_stub(void);
EXPORT_SYMBOL_GPL(first_stub);

ASSEMBLY(first_stub, "movl $30, %eax\n" ASM_RET);
ASSEMBLY(second_stub, "movl $31, %eax\n" ASM_RET);

noinline unsigned long misfit(void)
{
	return first_stub() == 30;
}
