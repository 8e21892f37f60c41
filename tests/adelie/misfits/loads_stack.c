// SPDX-License-Identifier: GPL-2.0-only
/* Goes to the stack that it is given, in code that objtool is told to pass over. */
#include "misfit.h"

long *visit(long *other);
ASSEMBLY(visit, "movq %rsp, %rdx\nmovq %rdi, %rsp\nmovq %rsp, %rax\nmovq %rdx, %rsp\n" ASM_RET);
asm(".pushsection .discard.func_stack_frame_non_standard, \"aw\"\n.quad visit\n.popsection");

noinline unsigned long misfit(void)
{
	static long stack[1024];
	long *seen;

	local_irq_disable();
	seen = visit(stack + ARRAY_SIZE(stack));
	local_irq_enable();
	return seen == stack + ARRAY_SIZE(stack);
}
