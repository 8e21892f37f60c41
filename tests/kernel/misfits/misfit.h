/* SPDX-License-Identifier: GPL-2.0-only */
/* The rest of a module whose one function is misfit(). */
#include <linux/module.h>

unsigned long misfit(void);

static int __init misfit_init(void)
{
	return misfit() ? 0 : -EINVAL;
}
module_init(misfit_init);

MODULE_DESCRIPTION("Test module that cannot move");
MODULE_LICENSE("GPL");
