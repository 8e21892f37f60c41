// SPDX-License-Identifier: GPL-2.0-only
/* A page each of text, constants and data. Copies get a number in place of the xxx. */
#include <linux/module.h>

static void __exit filler_exit(void)
{
}
module_exit(filler_exit);

MODULE_DESCRIPTION("A module that does nothing, to measure the cost of moving many");
MODULE_LICENSE("GPL");
