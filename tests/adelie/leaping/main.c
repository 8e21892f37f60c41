// SPDX-License-Identifier: GPL-2.0-only
/* Leaves calls through pointers by longjmp(), after sleeping in each, as an interpreter does. */
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/kallsyms.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/seq_file.h>

#include "jumps.h"

static bool waits, forges;
module_param(waits, bool, 0600);
module_param(forges, bool, 0600);

static noinline int descend(struct place *place, int depth)
{
	typeof(&descend) again = descend;

	OPTIMIZER_HIDE_VAR(again);
	msleep(20);
	if (depth)
		return again(place, depth - 1) + 1;
	/* The loader's replacement has the address in the last word. */
	if (forges)
		place->words[7] += 1;
	longjmp(place, 7);
	return 0;
}

static noinline int leap(int depth)
{
	struct place place;
	int value = setjmp(&place);

	if (value)
		return value;
	while (READ_ONCE(waits))
		msleep(20);
	return -descend(&place, depth);
}

static noinline bool knows_its_depth(void)
{
	long left = (long)&left - (long)current->stack;

	return left > 0 && left < THREAD_SIZE;
}

static noinline bool knows_its_place(void)
{
	char name[KSYM_SYMBOL_LEN];
	void *place;

	cond_resched();
here:
	place = &&here;
	sprint_symbol(name, (unsigned long)place);
	return strstarts(name, __func__);
}

static int results_show(struct seq_file *file, void *unused)
{
	typeof(&add_aligned) add = add_aligned;
	int deep = leap(5);

	OPTIMIZER_HIDE_VAR(add);
	seq_printf(file, "%d %d %ld %ld %d %d", deep, leap(0), add_aligned(2, 3), add(40, 2),
		   knows_its_depth(), knows_its_place());
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(results);

static struct dentry *results;

static int __init leaping_init(void)
{
	results = debugfs_create_file("leaping", 0400, NULL, NULL, &results_fops);
	return PTR_ERR_OR_ZERO(results);
}
module_init(leaping_init);

static void __exit leaping_exit(void)
{
	debugfs_remove(results);
}
module_exit(leaping_exit);

MODULE_DESCRIPTION("Test module with its own setjmp() and longjmp()");
MODULE_LICENSE("GPL");
