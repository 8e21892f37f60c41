// SPDX-License-Identifier: GPL-2.0-only
/* Calls assembly through a pointer. Only a local symbol says that it is a function. */
#include <linux/module.h>

extern typeof(int (*)(void)) pointer;

asm("	.pushsection .data\n"
"	.globl pointer\n"
"pointer: .quad seven\n"
"	.text\n"
"	.type seven, @function\n"
"seven:	movl $7, %eax\n" ASM_RET
"	.size seven, . - seven\n"
"	.popsection");

static int __init hidden_init(void)
{
	return pointer() == 7 ? 0 : -EINVAL;
}
module_init(hidden_init);

static void __exit hidden_exit(void)
{
}
module_exit(hidden_exit);

MODULE_DESCRIPTION("Test module whose assembly has a local symbol");
MODULE_LICENSE("GPL");
