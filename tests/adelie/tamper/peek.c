// SPDX-License-Identifier: GPL-2.0-only
/*
 * What one CPU sees, straight from an interrupt or an NMI:
 *
 *	outsleep	write "irq|nmi TO FROM": CPU 1 calls the target, sleeps through a move,
 *			and reads where it ran, which may fail with EFAULT. Unless TO is 0,
 *			that variable of CPU 1's gets the word at FROM just before it wakes.
 *	call		write "CPUS irq|nmi", a mask: those all call the target at once
 *	called		read: where the target ran for each of CPUs 0 and 1, and on which stack
 *	rewrite		write "ADDRESS": writes a word back, or fails with EFAULT
 *	rewrite_page	the same for that word in the direct map, where it may not even be read
 */
#include <linux/adelie.h>
#include <linux/delay.h>
#include <linux/mm.h>
#include <linux/seq_file.h>
#include <linux/smp.h>
#include <linux/uaccess.h>

#include <asm/apic.h>
#include <asm/nmi.h>

#include "tamper.h"

static unsigned long address;
static DEFINE_PER_CPU(smp_call_func_t, in_nmi_do);
static DEFINE_PER_CPU(unsigned long, where);
static DEFINE_PER_CPU(unsigned long, stack);
static long result;

/* Not through the page tables, as the kernel's own probes may go */
static long load(unsigned long from)
{
	unsigned long word;

	__get_kernel_nofault(&word, from, unsigned long, fault);
	return 0;
fault:
	return -EFAULT;
}

static long store_back(unsigned long to, unsigned long word)
{
	__put_kernel_nofault(to, &word, unsigned long, fault);
	return 0;
fault:
	return -EFAULT;
}

static void peek(void *unused)
{
	pagefault_disable();
	result = load(address);
	pagefault_enable();
}

static void call(void *unused)
{
	this_cpu_write(where, target_where());
	this_cpu_write(stack, target_stack());
}

static int on_nmi(unsigned int type, struct pt_regs *regs)
{
	smp_call_func_t work = this_cpu_read(in_nmi_do);

	if (!work)
		return NMI_DONE;
	work(NULL);
	this_cpu_write(in_nmi_do, NULL);
	return NMI_HANDLED;
}

static void run(const struct cpumask *cpus, const char *how, smp_call_func_t work)
{
	int cpu;

	if (strcmp(how, "nmi")) {
		on_each_cpu_mask(cpus, work, NULL, true);
		return;
	}

	for_each_cpu(cpu, cpus)
		WRITE_ONCE(per_cpu(in_nmi_do, cpu), work);
	scoped_guard(preempt)
		__apic_send_IPI_mask(cpus, NMI_VECTOR);
	for_each_cpu(cpu, cpus) {
		while (READ_ONCE(per_cpu(in_nmi_do, cpu)))
			cpu_relax();
	}
}

static ssize_t outsleep_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	unsigned long to, from;
	char how[4];

	if (tamper_scan(text, size, "%3s %lx %lx", how, &to, &from) != 3)
		return -EINVAL;

	run(cpumask_of(1), how, call);
	address = per_cpu(where, 1);
	run(cpumask_of(1), how, peek);
	if (result)
		return -EINVAL;

	mdelay(5);
	adelie_move(ktime_get(), NSEC_PER_MSEC);
	if (to)
		*(unsigned long *)(to + per_cpu_offset(1)) = *(unsigned long *)from;
	run(cpumask_of(1), how, peek);
	return result ?: size;
}
TAMPER_FILE(outsleep);

static ssize_t call_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	static struct cpumask cpus;
	char how[4];

	if (tamper_scan(text, size, "%lx %3s", cpumask_bits(&cpus), how) != 2 ||
	    !cpumask_subset(&cpus, cpu_online_mask))
		return -EINVAL;
	run(&cpus, how, call);
	return size;
}
TAMPER_FILE(call);

static int called_show(struct seq_file *m, void *unused)
{
	for (int cpu = 0; cpu < 2; cpu++)
		seq_printf(m, "where%d %#lx\nstack%d %#lx\n", cpu, per_cpu(where, cpu), cpu,
			   per_cpu(stack, cpu));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(called);

static ssize_t rewrite_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	unsigned long to;

	if (tamper_scan(text, size, "%lx", &to) != 1)
		return -EINVAL;
	return store_back(to, *(unsigned long *)to) ?: size;
}
TAMPER_FILE(rewrite);

static ssize_t rewrite_page_write(struct file *file, const char __user *text, size_t size,
				  loff_t *at)
{
	unsigned long to;

	if (tamper_scan(text, size, "%lx", &to) != 1)
		return -EINVAL;
	return store_back((unsigned long)__va(slow_virt_to_phys((void *)to)),
			  *(unsigned long *)to) ?: size;
}
TAMPER_FILE(rewrite_page);

void tamper_add_peek_files(struct dentry *dir)
{
	register_nmi_handler(NMI_LOCAL, on_nmi, 0, KBUILD_MODNAME);
	debugfs_create_file_unsafe("outsleep", 0200, dir, NULL, &outsleep_fops);
	debugfs_create_file_unsafe("call", 0200, dir, NULL, &call_fops);
	debugfs_create_file("called", 0400, dir, NULL, &called_fops);
	debugfs_create_file_unsafe("rewrite", 0200, dir, NULL, &rewrite_fops);
	debugfs_create_file_unsafe("rewrite_page", 0200, dir, NULL, &rewrite_page_fops);
}
