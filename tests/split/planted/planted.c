// SPDX-License-Identifier: GPL-2.0-only
/*
 * A call that the rewriter cannot see, so that the twin goes on into base code.
 */
#include <linux/module.h>
#include <linux/sched.h>

static int __init planted_init(void)
{
	asm volatile(".byte 0xe8; .long yield - . - 4" : ASM_CALL_CONSTRAINT);
	return 0;
}
module_init(planted_init);

MODULE_DESCRIPTION("A module that the check of Split Kernel has to refuse");
MODULE_LICENSE("GPL");
