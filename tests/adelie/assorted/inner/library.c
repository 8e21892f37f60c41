// SPDX-License-Identifier: GPL-2.0-only
/* An ordinary module, in a subfolder. */
#include <linux/module.h>

int library_answer(void);

int library_answer(void)
{
	return 0x5a5a5a5a;
}
EXPORT_SYMBOL_GPL(library_answer);

MODULE_DESCRIPTION("Test module that exports one function");
MODULE_LICENSE("GPL");
