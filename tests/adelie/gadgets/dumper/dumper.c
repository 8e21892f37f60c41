// SPDX-License-Identifier: GPL-2.0-only
/* Shows root the text of a module, or a range of the kernel's, as /sys/kernel/debug/dump. */
#include <linux/debugfs.h>
#include <linux/module.h>

static unsigned long start, end, target;
static bool fixed;
module_param(start, ulong, 0);
module_param(end, ulong, 0);
module_param(target, ulong, 0);
MODULE_PARM_DESC(target, "The address of a struct module, instead of start and end");
module_param(fixed, bool, 0);
MODULE_PARM_DESC(fixed, "Show its wrappers");

#ifndef CONFIG_ADELIE
#define MOD_FIXED_TEXT MOD_TEXT
#endif

static struct debugfs_blob_wrapper blob;
static struct dentry *file;

static int __init dumper_init(void)
{
	if (target) {
		const struct module_memory *text =
			&((struct module *)target)->mem[fixed ? MOD_FIXED_TEXT : MOD_TEXT];

		start = (unsigned long)text->base;
		end = start + text->size;
	}
	blob.data = (void *)start;
	blob.size = end - start;
	file = debugfs_create_blob("dump", 0400, NULL, &blob);
	return PTR_ERR_OR_ZERO(file);
}
module_init(dumper_init);

static void __exit dumper_exit(void)
{
	debugfs_remove(file);
}
module_exit(dumper_exit);

MODULE_DESCRIPTION("Running code, for the tests of the gadget census");
MODULE_LICENSE("GPL");
