/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Split Kernel's hooks. A way into the kernel starts like this:
 *
 *	if (split_task_bound())
 *		return split_twin(entry)(arguments);
 */
#ifndef _LINUX_SPLIT_H
#define _LINUX_SPLIT_H

#include <linux/jump_label.h>
#include <linux/sched.h>

#ifdef CONFIG_SPLIT_KERNEL

/* Something is bound. */
DECLARE_STATIC_KEY_FALSE(split_in_use);

/*
 * The same key. In a twin the rewriter replaces this name by that of a key
 * which is never on, or else the twin of an entry would call itself.
 */
DECLARE_STATIC_KEY_FALSE(split_gate);

/* True in base code that ought to go on in its twin */
#define split_task_bound() \
	(static_branch_unlikely(&split_gate) && current->split_bound)
#define split_dev_bound(dev) \
	(static_branch_unlikely(&split_gate) && (dev) && (dev)->split_bound)

/* The asm takes the function's address, so that a static one keeps its name and arguments. */
#define split_twin(function) (*({			\
	extern typeof(function) __hdn_##function;	\
	asm("" :: "i" (function));			\
	&__hdn_##function;				\
}))

void *split_twin_of(void *function);

int split_bind_process(struct task_struct *task);
void __split_fork(struct task_struct *child);
void __split_release(struct task_struct *task);
void __split_commit_creds(void);

extern const struct file_operations proc_split_harden_operations;

/* These two run with tasklist_lock held for writing. */
static __always_inline void split_fork(struct task_struct *child)
{
	if (static_branch_unlikely(&split_in_use))
		__split_fork(child);
}

static __always_inline void split_release(struct task_struct *task)
{
	if (static_branch_unlikely(&split_in_use))
		__split_release(task);
}

static __always_inline void split_commit_creds(void)
{
	if (static_branch_unlikely(&split_in_use))
		__split_commit_creds();
}

#else /* CONFIG_SPLIT_KERNEL */

#define split_task_bound()	false
#define split_dev_bound(dev)	((void)(dev), false)
#define split_twin(function)	function

static inline void *split_twin_of(void *function) { return function; }
static inline void split_fork(struct task_struct *child) { }
static inline void split_release(struct task_struct *task) { }
static inline void split_commit_creds(void) { }

#endif /* CONFIG_SPLIT_KERNEL */

#endif /* _LINUX_SPLIT_H */
