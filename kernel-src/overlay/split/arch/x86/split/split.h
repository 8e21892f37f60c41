/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _X86_SPLIT_SPLIT_H
#define _X86_SPLIT_SPLIT_H

#include <linux/split.h>
#include <linux/types.h>

/* report.c, for checks.S */
void split_report_call(void);
void split_report_stack(void *where);

/* gate.c. Each bound task and interface, and a list of UIDs, holds it open. */
void split_gate_get(void);
void split_gate_get_another(void);
void split_gate_put(void);

/* tasks.c. The caller holds the gate, and tasklist_lock for reading. */
void split_bind_threads(struct task_struct *task);

/* So many entries fit into one page of text. */
#define SPLIT_LIST_MAX 128

/**
 * struct split_list - what is behind a file in /sys/kernel/split
 * @show: print the entries into a page, and return their length
 * @store: take these entries, in place of the others or besides them. On
 *	failure, change nothing.
 */
struct split_list {
	int (*show)(char *page);
	int (*store)(char **words, int count, bool append);
};

extern const struct split_list split_uids, split_interfaces;

#endif /* _X86_SPLIT_SPLIT_H */
