// SPDX-License-Identifier: GPL-2.0-only
/*
 * Something to trace, probe and patch, in /sys/kernel/debug/adelie_traced/:
 *
 *	answer		read: traced_answer(), which is 42
 *	varied		read: how many of 20 calls of traced_varied() went wrong
 *	sleep		write milliseconds: sleeps two calls deep, unless it gets a signal
 *	crash		write anything: panics, in an interrupt that is two calls deep
 */
#include <linux/bpf.h>
#include <linux/btf.h>
#include <linux/btf_ids.h>
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#define whole	__attribute__((noipa))

static struct dentry *dir;
static long traced_base __used = 40;

static whole long traced_add(long a, long b)
{
	return a + b;
}

/* Nothing takes its address, so it has no wrapper until a livepatch asks for one. */
static whole long traced_inner_part(long base)
{
	return traced_add(base, 1) + 1;
}

static whole long traced_answer(void)
{
	long answer = traced_inner_part(READ_ONCE(traced_base));

	/* Not a tail call */
	OPTIMIZER_HIDE_VAR(answer);
	return answer;
}

static int answer_get(void *unused, u64 *value)
{
	*value = traced_answer();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(answer_fops, answer_get, NULL, "%llu\n");

static long (*pointer)(long a, long b) = traced_add;

/* Its instructions read the key, its data and the kernel's, call in each way, and fault. */
static whole long traced_varied(const long *unmapped)
{
	long sum = traced_add(READ_ONCE(traced_base), 1), word;

	sum = READ_ONCE(pointer)(sum, READ_ONCE(nr_cpu_ids) > 0);
	if (!within_module(_RET_IP_, THIS_MODULE))
		return -1;

	__get_kernel_nofault(&word, unmapped, long, fault);
	return -2;
fault:
	return sum;
}

static int varied_get(void *unused, u64 *wrong)
{
	*wrong = 0;
	for (int i = 0; i < 20; i++) {
		pagefault_disable();
		/* The guard after the task's stack */
		*wrong += traced_varied(current->stack + THREAD_SIZE) != 42;
		pagefault_enable();
		usleep_range(1000, 1100);
	}
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(varied_fops, varied_get, NULL, "%llu\n");

static whole long traced_inner(unsigned int ms)
{
	msleep_interruptible(ms);
	return traced_answer();
}

static whole long traced_outer(unsigned int ms)
{
	return traced_inner(ms) + 1;
}

static int sleep_set(void *unused, u64 ms)
{
	return traced_outer(min_t(u64, ms, 600 * MSEC_PER_SEC)) > 42 ? 0 : -EIO;
}
DEFINE_DEBUGFS_ATTRIBUTE(sleep_fops, NULL, sleep_set, "%llu\n");

static whole void traced_gives_up(void)
{
	if (READ_ONCE(traced_base))
		panic("adelie_traced: a test\n");
}

static void traced_interrupt(struct irq_work *work)
{
	traced_gives_up();
	/* Not a tail call */
	barrier();
}

static DEFINE_IRQ_WORK(interrupt, traced_interrupt);

static whole void traced_waits(void)
{
	irq_work_queue(&interrupt);
	while (READ_ONCE(traced_base))
		cpu_relax();
}

static int crash_set(void *unused, u64 value)
{
	traced_waits();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(crash_fops, NULL, crash_set, "%llu\n");

__bpf_kfunc_start_defs();

__bpf_kfunc int traced_kfunc(int value)
{
	return value + traced_answer();
}

__bpf_kfunc_end_defs();

BTF_KFUNCS_START(kfunc_ids)
BTF_ID_FLAGS(func, traced_kfunc)
BTF_KFUNCS_END(kfunc_ids)

static const struct btf_kfunc_id_set kfuncs = { .owner = THIS_MODULE, .set = &kfunc_ids };

static unsigned long wrapper;
module_param(wrapper, ulong, 0400);
MODULE_PARM_DESC(wrapper, "Set to a pointer to one of its functions");

static int __init traced_init(void)
{
	int err = register_btf_kfunc_id_set(BPF_PROG_TYPE_SYSCALL, &kfuncs);

	if (err)
		return err;

	memcpy(&wrapper, (void *)&pointer, sizeof(wrapper));
	dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file_unsafe("answer", 0400, dir, NULL, &answer_fops);
	debugfs_create_file_unsafe("varied", 0400, dir, NULL, &varied_fops);
	debugfs_create_file_unsafe("sleep", 0200, dir, NULL, &sleep_fops);
	debugfs_create_file_unsafe("crash", 0200, dir, NULL, &crash_fops);
	return 0;
}

static void __exit traced_exit(void)
{
	debugfs_remove(dir);
}

module_init(traced_init);
module_exit(traced_exit);

MODULE_DESCRIPTION("Test module for tracers, probes and livepatches");
MODULE_LICENSE("GPL");
