// SPDX-License-Identifier: GPL-2.0-only
/*
 * A module that reports on itself, in /sys/kernel/debug/adelie_probe/. It knows
 * nothing of Adelie, and builds for any kernel.
 *
 *	where		read: an instruction pointer of the module
 *	history		read: that pointer, sampled about once a millisecond
 *	features	read: "NAME PASSED/TRIED PLACES" for each of features.c
 *	data		read: the C address of each kind of thing that it has
 *	readable	write an address: fails with EFAULT if it is not mapped
 *	sleep		write milliseconds: sleeps in the module
 *	spin		write milliseconds: keeps a CPU busy in the module
 *	warn		write anything: WARNs, two calls deep
 *	call_home	write the address that kallsyms gives for probe_where(): calls it
 *	call_gone	write an address that is not mapped: calls it
 */
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/kallsyms.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "probe.h"

#define HISTORY_SAMPLES	2048
#define FEATURE_TRIES	10
#define ALLOCATION_PAGES	37

static struct dentry *dir;

static unsigned long init_ip;
module_param(init_ip, ulong, 0400);
MODULE_PARM_DESC(init_ip, "Set to an instruction pointer of the init function");

/* /proc/vmallocinfo names the init function as its caller, after that has gone too. */
static void *allocation;

static bool fail_init;
module_param(fail_init, bool, 0400);
MODULE_PARM_DESC(fail_init, "Make the init function fail");

static noinline unsigned long caller_ip(void)
{
	return _RET_IP_;
}

noinline unsigned long probe_where(void)
{
	unsigned long ip = caller_ip();

	/* Not a tail call */
	OPTIMIZER_HIDE_VAR(ip);
	return ip;
}

long (*probe_own_address_of_sum(void))(long a, long b)
{
	return probe_sum;
}

static int where_show(struct seq_file *m, void *unused)
{
	seq_printf(m, "%#lx\n", probe_where());
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(where);

static int history_show(struct seq_file *m, void *unused)
{
	for (int i = 0; i < HISTORY_SAMPLES; i++) {
		seq_printf(m, "%#lx\n", VIA_POINTER(probe_where)());
		usleep_range(1000, 1100);
	}
	return 0;
}

/* With room for all of it, so that seq_file runs it once */
static int history_open(struct inode *inode, struct file *file)
{
	return single_open_size(file, history_show, NULL, HISTORY_SAMPLES * 20);
}

static const struct file_operations history_fops = {
	.owner		= THIS_MODULE,
	.open		= history_open,
	.read		= seq_read,
	.release	= single_release,
};

static int features_show(struct seq_file *m, void *unused)
{
	for (const struct feature *feature = features; feature->name; feature++) {
		unsigned int passed = 0, places = 0;
		unsigned long last = 0;

		for (int i = 0; i < FEATURE_TRIES; i++) {
			unsigned long ip = VIA_POINTER(probe_where)();

			places += ip != last;
			last = ip;
			passed += feature->works();
			usleep_range(3000, 3500);
		}
		seq_printf(m, "%s %u/%u %u\n", feature->name, passed, FEATURE_TRIES, places);
	}
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(features);

static int variable = 1;
static int sealed __ro_after_init;
static const int constant = 1;

static int data_show(struct seq_file *m, void *unused)
{
	seq_printf(m, "variable %#lx\n", (unsigned long)&variable);
	seq_printf(m, "ro_after_init %#lx\n", (unsigned long)&sealed);
	seq_printf(m, "constant %#lx\n", (unsigned long)&constant);
	seq_printf(m, "operations %#lx\n", (unsigned long)&history_fops);
	seq_printf(m, "function %#lx\n", (unsigned long)probe_where);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(data);

static int readable_set(void *unused, u64 addr)
{
	char byte;

	return copy_from_kernel_nofault(&byte, (void *)addr, 1) ? -EFAULT : 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(readable_fops, NULL, readable_set, "%llu\n");

static int sleep_set(void *unused, u64 ms)
{
	msleep_interruptible(min_t(u64, ms, 600 * MSEC_PER_SEC));
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(sleep_fops, NULL, sleep_set, "%llu\n");

static noinline void probe_spins(void)
{
	for (int i = 0; i < 100000; i++)
		barrier();
}

static int spin_set(void *unused, u64 ms)
{
	unsigned long end = jiffies + msecs_to_jiffies(min_t(u64, ms, 10 * MSEC_PER_SEC));

	while (time_before(jiffies, end)) {
		VIA_POINTER(probe_spins)();
		cond_resched();
	}
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(spin_fops, NULL, spin_set, "%llu\n");

static noinline int probe_warns(void)
{
	WARN(1, "adelie_probe: a test warning\n");
	return READ_ONCE(variable);
}

static int warn_set(void *unused, u64 value)
{
	return probe_warns() == 1 ? 0 : -EIO;
}
DEFINE_DEBUGFS_ATTRIBUTE(warn_fops, NULL, warn_set, "%llu\n");

static int call_home_set(void *unused, u64 addr)
{
	unsigned long (*fn)(void) = (void *)addr;
	char name[KSYM_SYMBOL_LEN];

	/* It calls this one harmless function, or nothing. */
	sprint_symbol(name, addr);
	if (!strstarts(name, "probe_where+0x0/"))
		return -EINVAL;
	return fn() ? 0 : -EIO;
}
DEFINE_DEBUGFS_ATTRIBUTE(call_home_fops, NULL, call_home_set, "%llu\n");

static int call_gone_set(void *unused, u64 addr)
{
	unsigned long (*fn)(void) = (void *)addr;

	if (addr < TASK_SIZE_MAX || !readable_set(NULL, addr))
		return -EINVAL;
	return fn() ? 0 : -EIO;
}
DEFINE_DEBUGFS_ATTRIBUTE(call_gone_fops, NULL, call_gone_set, "%llu\n");

static int __init probe_init(void)
{
	init_ip = caller_ip();
	sealed = 1;
	if (fail_init)
		return -ENODEV;

	allocation = vmalloc(ALLOCATION_PAGES * PAGE_SIZE);
	dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("where", 0400, dir, NULL, &where_fops);
	debugfs_create_file("history", 0400, dir, NULL, &history_fops);
	debugfs_create_file("features", 0400, dir, NULL, &features_fops);
	debugfs_create_file("data", 0400, dir, NULL, &data_fops);
	debugfs_create_file_unsafe("readable", 0200, dir, NULL, &readable_fops);
	debugfs_create_file_unsafe("sleep", 0200, dir, NULL, &sleep_fops);
	debugfs_create_file_unsafe("spin", 0200, dir, NULL, &spin_fops);
	debugfs_create_file_unsafe("warn", 0200, dir, NULL, &warn_fops);
	debugfs_create_file_unsafe("call_home", 0200, dir, NULL, &call_home_fops);
	debugfs_create_file_unsafe("call_gone", 0200, dir, NULL, &call_gone_fops);
	probe_add_key_files(dir);
	probe_add_return_files(dir);
	probe_add_stack_files(dir);
	return 0;
}

static void __exit probe_exit(void)
{
	debugfs_remove(dir);
	vfree(allocation);
}

module_init(probe_init);
module_exit(probe_exit);

MODULE_DESCRIPTION("Test module that reports where it runs");
MODULE_LICENSE("GPL");
