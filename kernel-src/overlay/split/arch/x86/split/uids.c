// SPDX-License-Identifier: GPL-2.0-only
/*
 * hdn_uid_list: a process is bound once its real or effective UID is listed.
 */
#define pr_fmt(fmt) "split: " fmt

#include <linux/cleanup.h>
#include <linux/cred.h>
#include <linux/kstrtox.h>
#include <linux/mutex.h>
#include <linux/printk.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#include <linux/sysfs.h>

#include "split.h"

struct uid_set {
	int count;
	kuid_t uids[SPLIT_LIST_MAX];
};

/*
 * A change takes both locks, and a reader either. The list holds the gate
 * unless it is empty.
 *
 * A writer stores the list and then looks at credentials. A task stores its
 * credentials and then looks at the list. list_lock orders the two, so that one
 * of them sees what the other did.
 */
static struct uid_set listed;
static DEFINE_MUTEX(writer_lock);
static DEFINE_SPINLOCK(list_lock);

static bool contains(const struct uid_set *set, kuid_t uid)
{
	for (int i = 0; i < set->count; i++) {
		if (uid_eq(set->uids[i], uid))
			return true;
	}
	return false;
}

static bool is_listed(const struct cred *cred)
{
	return contains(&listed, cred->uid) || contains(&listed, cred->euid);
}

void __split_commit_creds(void)
{
	if (current->split_bound || (current->flags & PF_KTHREAD))
		return;

	guard(spinlock)(&list_lock);
	if (is_listed(current_real_cred())) {
		guard(read_lock)(&tasklist_lock);
		split_bind_threads(current);
	}
}

static void bind_listed_tasks(void)
{
	struct task_struct *process, *task;

	guard(read_lock)(&tasklist_lock);
	guard(rcu)();

	for_each_process_thread(process, task) {
		if (!task->split_bound && !(task->flags & PF_KTHREAD) &&
		    is_listed(__task_cred(task)))
			split_bind_threads(task);
	}
}

static int add_uid(struct uid_set *set, const char *word)
{
	kuid_t uid = INVALID_UID;
	u32 number;

	if (!kstrtou32(word, 10, &number))
		uid = make_kuid(current_user_ns(), number);
	if (!uid_valid(uid)) {
		pr_notice_ratelimited("\"%*pE\" is no UID. Write numbers, as `id -u` prints them.\n",
				      (int)strnlen(word, 32), word);
		return -EINVAL;
	}
	if (contains(set, uid))
		return 0;
	if (set->count == SPLIT_LIST_MAX)
		return -E2BIG;

	set->uids[set->count++] = uid;
	return 0;
}

static int store_uids(char **words, int count, bool append)
{
	struct uid_set *set __free(kfree) = kzalloc(sizeof(*set), GFP_KERNEL);
	bool held;

	if (!set)
		return -ENOMEM;

	guard(mutex)(&writer_lock);
	if (append)
		*set = listed;
	for (int i = 0; i < count; i++) {
		int error = add_uid(set, words[i]);

		if (error)
			return error;
	}

	held = listed.count;
	if (set->count)
		split_gate_get();
	scoped_guard(spinlock, &list_lock)
		listed = *set;
	bind_listed_tasks();
	if (held)
		split_gate_put();
	return 0;
}

static int show_uids(char *page)
{
	int length = 0;

	guard(mutex)(&writer_lock);
	for (int i = 0; i < listed.count; i++)
		length += sysfs_emit_at(page, length, "%u\n",
					from_kuid_munged(current_user_ns(), listed.uids[i]));
	return length;
}

const struct split_list split_uids = { .show = show_uids, .store = store_uids };
