// SPDX-License-Identifier: GPL-2.0-only
/* Say where the kernel is, from the addresses that it runs on, and use what a shuffle can break. */

#include <linux/io.h>
#include <linux/jump_label.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

static bool warn;
module_param(warn, bool, 0);

#define tell(name, value) pr_warn("witness %s %lx\n", name, (unsigned long)(value))

static void use_fixups(void)
{
	char *gone = vmalloc(PAGE_SIZE), byte;

	/* The faulting instruction is in a function that is shuffled. */
	tell("read_mapped", -copy_from_kernel_nofault(&byte, gone, 1));
	tell("read_guard", -copy_from_kernel_nofault(&byte, gone + PAGE_SIZE, 1));
	vfree(gone);
}

/* The branch on this key is in the slab allocator, and patching it makes that clear objects. */
static unsigned long stale_word(void)
{
	unsigned long *object = kmalloc(1024, GFP_KERNEL), word;

	WRITE_ONCE(object[8], 0x5ca1ab1e);
	kfree(object);
	object = kmalloc(1024, GFP_KERNEL);
	word = READ_ONCE(object[8]);
	kfree(object);
	return word;
}

static void use_static_key(void)
{
	tell("key_off", stale_word());
	static_branch_enable(&init_on_alloc);
	tell("key_on", stale_word());
	static_branch_disable(&init_on_alloc);
}

static int __init witness_init(void)
{
	tell("kfree", kfree);
	tell("vfree", vfree);
	tell("schedule", schedule);
	tell("physical_schedule", slow_virt_to_phys(schedule));
	tell("direct_map", PAGE_OFFSET);
	tell("module", THIS_MODULE);
	tell("five_levels", pgtable_l5_enabled());
	use_fixups();
	use_static_key();
	WARN(warn, "witness warns");
	return 0;
}
module_init(witness_init);

MODULE_DESCRIPTION("Reports a kernel's layout");
MODULE_LICENSE("GPL");
