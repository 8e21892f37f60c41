// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

static noinstr __used int untouchable(void)
{
	return 1;
}

MODULE_DESCRIPTION("Test module with code that may not be instrumented");
MODULE_LICENSE("GPL");
