// SPDX-License-Identifier: GPL-2.0-only
/*
 * The binding of a process. Nothing clears task->split_bound.
 *
 * It is set with tasklist_lock held for reading, and inherited and given up
 * with that held for writing. So a thread that is being created either is on
 * the list in time, or inherits the flag.
 */
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "split.h"

void split_bind_threads(struct task_struct *task)
{
	struct task_struct *thread;

	for_each_thread(task, thread) {
		/* Others may be binding it too, and it holds the gate once. */
		if (!xchg(&thread->split_bound, true))
			split_gate_get_another();
	}
}

int split_bind_process(struct task_struct *task)
{
	int error = 0;

	/* It passes no gate, so the flag would promise too much. */
	if (task->flags & PF_KTHREAD)
		return -EINVAL;

	split_gate_get();
	read_lock(&tasklist_lock);
	if (pid_alive(task))
		split_bind_threads(task);
	else
		error = -ESRCH;
	read_unlock(&tasklist_lock);
	split_gate_put();

	return error;
}

/* The parent may have been bound since its task_struct was copied. */
void __split_fork(struct task_struct *child)
{
	child->split_bound = current->split_bound;
	if (child->split_bound)
		split_gate_get_another();
}

void __split_release(struct task_struct *task)
{
	if (task->split_bound)
		split_gate_put();
}
