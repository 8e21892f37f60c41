// SPDX-License-Identifier: GPL-2.0-only
/* Misbehaves as it loads, in the way that "how" names, so that the testbed has to notice. */

#include <linux/module.h>
#include <linux/smp.h>
#include <linux/string.h>

static char *how = "";
module_param(how, charp, 0);

static int *nowhere;

static void __noreturn spin(void *unused)
{
	for (;;)
		cpu_relax();
}

static int __init faulty_init(void)
{
	WARN(!strcmp(how, "warn"), "faulty: asked to warn\n");

	if (!strcmp(how, "oops"))
		return *READ_ONCE(nowhere);
	if (!strcmp(how, "panic"))
		panic("faulty: asked to panic");
	if (!strcmp(how, "hang"))
		on_each_cpu(spin, NULL, false);
	return 0;
}

static void __exit faulty_exit(void)
{
}

module_init(faulty_init);
module_exit(faulty_exit);
MODULE_DESCRIPTION("Kernel trouble on demand, for testing the testbed");
MODULE_LICENSE("GPL");
