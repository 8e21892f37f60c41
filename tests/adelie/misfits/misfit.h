/* SPDX-License-Identifier: GPL-2.0-only */
/* The rest of a module whose misfit() returns 0 if it went wrong. The module then fails to load. */
#include <linux/module.h>

#include <asm/nospec-branch.h>

#define ASSEMBLY(name, code)						\
	asm(".pushsection .text\n.balign 16, 0xcc\n"			\
	    ".globl " #name "\n.type " #name ", @function\n"		\
	    #name ":\n" code "\n.size " #name ", . - " #name "\n.popsection")

#define VIA_POINTER(fn)			\
({					\
	typeof(&fn) __fn = fn;		\
					\
	OPTIMIZER_HIDE_VAR(__fn);	\
	__fn;				\
})

unsigned long misfit(void);

static int __init misfit_init(void)
{
	return misfit() ? 0 : -EINVAL;
}
module_init(misfit_init);

static void __exit misfit_exit(void)
{
}
module_exit(misfit_exit);

MODULE_DESCRIPTION("Test module that cannot move");
MODULE_LICENSE("GPL");
