// SPDX-License-Identifier: GPL-2.0-only
/* Has a setjmp() and a longjmp(), and offers them to others. */
#include "leaps.h"
#include "misfit.h"

typedef void jump(long *place);
jump resume;
EXPORT_SYMBOL_GPL(resume);
typeof(remember) remember;
EXPORT_SYMBOL_GPL(remember);

ASSEMBLY(remember, "movq (%rsp), %rax\nmovq %rax, (%rdi)\nmovq %rsp, 8(%rdi)\n"
		   "movq %rbx, 16(%rdi)\nmovq %rbp, 24(%rdi)\nxorl %eax, %eax\n" ASM_RET);
ASSEMBLY(resume, "movq 16(%rdi), %rbx\nmovq 24(%rdi), %rbp\nmovq 8(%rdi), %rsp\n"
		 "movq (%rdi), %rax\nmovq %rax, (%rsp)\n" ASM_RET);

noinline unsigned long misfit(void)
{
	long place[4];

	if (remember(place))
		return 1;
	resume(place);
	return 0;
}
