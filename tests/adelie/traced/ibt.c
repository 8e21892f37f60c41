// SPDX-License-Identifier: GPL-2.0-only
/* The emulator has no IBT. While this is loaded, the loader believes that the CPU enforces it. */
#include <linux/module.h>

#include <asm/cpufeature.h>

static bool had_it;

static int __init ibt_init(void)
{
	had_it = test_and_set_bit(X86_FEATURE_IBT, (unsigned long *)boot_cpu_data.x86_capability);
	return 0;
}

static void __exit ibt_exit(void)
{
	assign_bit(X86_FEATURE_IBT, (unsigned long *)boot_cpu_data.x86_capability, had_it);
}

module_init(ibt_init);
module_exit(ibt_exit);

MODULE_DESCRIPTION("Test module that claims IBT for the CPU");
MODULE_LICENSE("GPL");
