// SPDX-License-Identifier: GPL-2.0-only
/* Gives a function to a helper that takes any pointer, and only compares and keeps it. */
#include <linux/module.h>

struct {
	void *pointer;
} compares_last;

static int answer(void)
{
	return 0;
}

static bool __attribute__((noipa)) is_repeated(void *pointer)
{
	const bool same = compares_last.pointer == pointer;

	compares_last.pointer = pointer;
	return same;
}

static int __init compares_init(void)
{
	return !is_repeated(answer) && is_repeated(answer) ? 0 : -EINVAL;
}
module_init(compares_init);

MODULE_DESCRIPTION("Test module that hands a function to a harmless helper");
MODULE_LICENSE("GPL");
