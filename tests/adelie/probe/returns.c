// SPDX-License-Identifier: GPL-2.0-only
/*
 * The probe's view of its own return slots:
 *
 *	slot		read: what a return slot holds, and the address that it stands for
 *	redirect	read: a thread overwrites its return slot with the address of a
 *			harmless marker function; says whether it got there
 */
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/task.h>
#include <linux/seq_file.h>

#include "probe.h"

/* Through a pointer, as a bug would get there. The loader knows a direct access when it sees one. */
#define RETURN_SLOT	RELOC_HIDE((unsigned long *)__builtin_frame_address(0), sizeof(long))

static noinline void show_own_slot(struct seq_file *m)
{
	seq_printf(m, "slot %#lx\naddress %#lx\n", READ_ONCE(*RETURN_SLOT), _RET_IP_);
}

/* Called through a pointer, it returns to the same address wherever the module is. */
static int slot_show(struct seq_file *m, void *unused)
{
	VIA_POINTER(show_own_slot)(m);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(slot);

static bool reached_marker;

static void marker(void)
{
	WRITE_ONCE(reached_marker, true);
	kthread_complete_and_exit(NULL, 0);
}

static int return_to_marker(void *unused)
{
	WRITE_ONCE(*RETURN_SLOT, (unsigned long)marker);
	return 0;
}

static int redirect_show(struct seq_file *m, void *unused)
{
	struct task_struct *thread = kthread_create(return_to_marker, NULL, "probe-return");

	if (IS_ERR(thread))
		return PTR_ERR(thread);

	reached_marker = false;
	get_task_struct(thread);
	wake_up_process(thread);
	while (!READ_ONCE(thread->exit_state))
		msleep(20);
	put_task_struct(thread);

	seq_printf(m, "reached_marker %d\n", READ_ONCE(reached_marker));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(redirect);

void probe_add_return_files(struct dentry *dir)
{
	debugfs_create_file("slot", 0400, dir, NULL, &slot_fops);
	debugfs_create_file("redirect", 0400, dir, NULL, &redirect_fops);
}
