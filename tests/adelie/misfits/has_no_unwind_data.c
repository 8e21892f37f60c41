// SPDX-License-Identifier: GPL-2.0-only
/* Reads its return address in code that objtool is told to pass over. */
#include "misfit.h"

unsigned long caller(void);
ASSEMBLY(caller, "movq (%rsp), %rax\n" ASM_RET);
asm(".pushsection .discard.func_stack_frame_non_standard, \"aw\"\n.quad caller\n.popsection");

noinline unsigned long misfit(void)
{
	return caller() >= PAGE_OFFSET;
}
