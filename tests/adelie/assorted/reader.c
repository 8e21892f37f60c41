// SPDX-License-Identifier: GPL-2.0-only
/* Loads only if it finds a constant in the code of another module's function. */
#include <linux/module.h>

int library_answer(void);

static int __init reader_init(void)
{
	return memchr(library_answer, 0x5a, 64) ? 0 : -EINVAL;
}
module_init(reader_init);

static void __exit reader_exit(void)
{
}
module_exit(reader_exit);

MODULE_DESCRIPTION("Test module that reads another's code");
MODULE_LICENSE("GPL");
