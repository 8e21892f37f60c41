// SPDX-License-Identifier: GPL-2.0-only
/* Stores its stack pointer outside its frame, in code that objtool is told to pass over. */
#include "misfit.h"

void keep(unsigned long *place);
ASSEMBLY(keep, "leaq 8(%rsp), %rax\nmovq %rax, (%rdi)\n" ASM_RET);
asm(".pushsection .discard.func_stack_frame_non_standard, \"aw\"\n.quad keep\n.popsection");

noinline unsigned long misfit(void)
{
	unsigned long place;

	keep(&place);
	return place >= PAGE_OFFSET;
}
