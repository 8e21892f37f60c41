// SPDX-License-Identifier: GPL-2.0-only
/* A static key that one CPU flips while another runs through it */
#include <linux/debugfs.h>
#include <linux/jump_label.h>
#include <linux/kthread.h>
#include <linux/sched.h>

#include "probe.h"

#define MAX_FLIPS	100000

static DEFINE_STATIC_KEY_FALSE(contended);
static unsigned long seen_on, seen_off;

static int run_through_key(void *unused)
{
	while (!kthread_should_stop()) {
		if (static_branch_unlikely(&contended))
			WRITE_ONCE(seen_on, seen_on + 1);
		else
			WRITE_ONCE(seen_off, seen_off + 1);
		cond_resched();
	}
	return 0;
}

static int flip_set(void *unused, u64 flips)
{
	struct task_struct *runner = kthread_run(run_through_key, NULL, "probe-key");

	if (IS_ERR(runner))
		return PTR_ERR(runner);

	for (u64 i = 0; i < min_t(u64, flips, MAX_FLIPS); i++) {
		static_branch_enable(&contended);
		static_branch_disable(&contended);
		cond_resched();
	}
	kthread_stop(runner);
	return seen_on && seen_off ? 0 : -EIO;
}
DEFINE_DEBUGFS_ATTRIBUTE(flip_fops, NULL, flip_set, "%llu\n");

void probe_add_key_files(struct dentry *dir)
{
	debugfs_create_file_unsafe("flip", 0200, dir, NULL, &flip_fops);
}
