// SPDX-License-Identifier: GPL-2.0-only
/*
 * /proc/split_probe takes "COMMAND NUMBER". Reading it, touching a mapping of it
 * and raising an exception each log a stack trace. /proc/split_log has the log.
 */
#include <linux/kdebug.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/uaccess.h>

#include "probe.h"

#define NOT_CANONICAL	(1UL << 63)
#define LOAD_BYTES	2

/* In user mode, no exception that has an error code reaches a notifier. */
static long break_protection(unsigned long unused)
{
	unsigned long address = NOT_CANONICAL;

	asm volatile("movl (%%rax), %%eax" : "+a" (address));
	return 0;
}

static const struct {
	const char *name;
	long (*run)(unsigned long number);
} commands[] = {
	{ "leak", probe_leak },
	{ "recurse", probe_recurse },
	{ "masked", probe_recurse_masked },
	{ "allocate", probe_allocate },
	{ "call", probe_call },
	{ "receive", probe_receive },
	{ "filter", probe_filter },
	{ "protection", break_protection },
	{ "sample", probe_sample },
};

static ssize_t write_command(struct file *file, const char __user *buffer, size_t size,
			     loff_t *offset)
{
	char line[32] = {}, name[sizeof(line)];
	unsigned long number;

	if (size >= sizeof(line) || copy_from_user(line, buffer, size) ||
	    sscanf(line, "%s %lu", name, &number) != 2)
		return -EINVAL;

	for (int i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(name, commands[i].name)) {
			probe_log("result %s %ld\n", name, commands[i].run(number));
			return size;
		}
	}
	return -EINVAL;
}

static ssize_t read_nothing(struct file *file, char __user *buffer, size_t size, loff_t *offset)
{
	probe_trace("read", NULL);
	return 0;
}

static vm_fault_t handle_fault(struct vm_fault *fault)
{
	probe_trace("fault", NULL);
	fault->page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	return fault->page ? 0 : VM_FAULT_OOM;
}

static const struct vm_operations_struct mapping_operations = { .fault = handle_fault };

static int map(struct file *file, struct vm_area_struct *vma)
{
	vma->vm_ops = &mapping_operations;
	return 0;
}

static int note_exception(struct notifier_block *block, unsigned long event, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	bool ours = event == DIE_GPF && regs->ax == NOT_CANONICAL;

	if (ours || user_mode(regs))
		probe_trace("exception", NULL);
	if (!ours)
		return NOTIFY_DONE;
	regs->ip += LOAD_BYTES;
	return NOTIFY_STOP;
}

static struct notifier_block exceptions = { .notifier_call = note_exception };
static const struct proc_ops log_operations = { .proc_read = probe_read_log };
static const struct proc_ops probe_operations = {
	.proc_read = read_nothing,
	.proc_write = write_command,
	.proc_mmap = map,
};

static int __init probe_init(void)
{
	int error = probe_net_init();

	if (error)
		return error;
	proc_create("split_probe", 0644, NULL, &probe_operations);
	proc_create("split_log", 0444, NULL, &log_operations);
	probe_trace("init", NULL);
	return register_die_notifier(&exceptions);
}
module_init(probe_init);

static void __exit probe_exit(void)
{
	unregister_die_notifier(&exceptions);
	probe_sample(0);
	remove_proc_entry("split_log", NULL);
	remove_proc_entry("split_probe", NULL);
	probe_net_exit();
}
module_exit(probe_exit);

MODULE_DESCRIPTION("Deliberate bugs and stack traces, for the tests of Split Kernel");
MODULE_LICENSE("GPL");
