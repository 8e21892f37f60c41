// SPDX-License-Identifier: GPL-2.0-only
/*
 * The probe's view of its stacks:
 *
 *	stack		read: an address on the stack of a call, of a call within
 *			it, and of an interrupt; and the base of the task's own stack
 *	overflow	write anything: recurses until the stack runs out
 *	hop		write a CPU: the call goes on, and ends, there
 *	nest		write milliseconds: sleeps several calls and two modules deep,
 *			and fails if the way back is not the way in
 */
#include <linux/completion.h>
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/sched/task_stack.h>
#include <linux/seq_file.h>

#include "probe.h"

static unsigned long here(void)
{
	return current_stack_pointer;
}

static unsigned long in_interrupt_at;
static DECLARE_COMPLETION(fired);

static enum hrtimer_restart fire(struct hrtimer *timer)
{
	in_interrupt_at = current_stack_pointer;
	complete(&fired);
	return HRTIMER_NORESTART;
}

static int stack_show(struct seq_file *m, void *unused)
{
	static struct hrtimer timer;

	hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	timer.function = fire;
	hrtimer_start(&timer, NSEC_PER_USEC * 100, HRTIMER_MODE_REL_HARD);
	wait_for_completion(&fired);
	hrtimer_cancel(&timer);

	seq_printf(m, "call %#lx\nnested %#lx\n", current_stack_pointer, VIA_POINTER(here)());
	seq_printf(m, "interrupt %#lx\n", in_interrupt_at);
	seq_printf(m, "task %#lx\n", (unsigned long)task_stack_page(current));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(stack);

static noinline long recurse(long depth)
{
	char frame[256];

	barrier_data(frame);
	if (depth)
		depth = recurse(depth - 1);
	barrier_data(frame);
	return depth;
}

static int overflow_set(void *unused, u64 value)
{
	return recurse(THREAD_SIZE);
}
DEFINE_DEBUGFS_ATTRIBUTE(overflow_fops, NULL, overflow_set, "%llu\n");

static unsigned int nest_ms;

static noinline long descend(long depth)
{
	long result = 0;

	if (depth)
		result = descend(depth - 1);
	else
		msleep_interruptible(nest_ms);
	OPTIMIZER_HIDE_VAR(result);
	return result + depth;
}

static long called_back(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
	return descend(4) * i;
}

static int nest_set(void *unused, u64 ms)
{
	nest_ms = min_t(u64, ms, 600 * MSEC_PER_SEC);
	return peer_call_with_nine(called_back) == 91 ? 0 : -EIO;
}
DEFINE_DEBUGFS_ATTRIBUTE(nest_fops, NULL, nest_set, "%llu\n");

static int hop_set(void *unused, u64 cpu)
{
	return cpu < nr_cpu_ids ? set_cpus_allowed_ptr(current, cpumask_of(cpu)) : -EINVAL;
}
DEFINE_DEBUGFS_ATTRIBUTE(hop_fops, NULL, hop_set, "%llu\n");

void probe_add_stack_files(struct dentry *dir)
{
	debugfs_create_file("stack", 0400, dir, NULL, &stack_fops);
	debugfs_create_file_unsafe("overflow", 0200, dir, NULL, &overflow_fops);
	debugfs_create_file_unsafe("hop", 0200, dir, NULL, &hop_fops);
	debugfs_create_file_unsafe("nest", 0200, dir, NULL, &nest_fops);
}
