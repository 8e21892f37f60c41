// SPDX-License-Identifier: GPL-2.0-only
/* A livepatch that makes adelie_traced's answer 142, with that module's own variable and function. */
#include <linux/livepatch.h>
#include <linux/module.h>

#include "patch.h"

static long patched_answer(void)
{
	return traced_inner_part(READ_ONCE(traced_base)) + 100;
}

static struct klp_func funcs[] = {
	{ .old_name = "traced_answer", .new_func = patched_answer },
	{}
};

static struct klp_object objects[] = {
	{ .name = "adelie_traced", .funcs = funcs },
	{}
};

static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objects };

static int __init patch_init(void)
{
	return klp_enable_patch(&patch);
}

static void __exit patch_exit(void)
{
}

module_init(patch_init);
module_exit(patch_exit);

MODULE_DESCRIPTION("Test livepatch with late relocations");
MODULE_INFO(livepatch, "Y");
MODULE_LICENSE("GPL");
