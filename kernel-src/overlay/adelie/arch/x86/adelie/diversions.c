// SPDX-License-Identifier: GPL-2.0-only
/*
 * The function graph tracer and return probes put their own address in a return
 * slot, and keep the real one in a list of the task's. Several can do so to one
 * slot, and then only the first has the real one.
 */
#include <linux/ftrace.h>
#include <linux/kallsyms.h>
#include <linux/rethook.h>
#include <linux/sched.h>

#include "diversions.h"

static const void *const handlers[] = {
#ifdef CONFIG_FUNCTION_GRAPH_TRACER
	return_to_handler,
#endif
#ifdef CONFIG_RETHOOK
	arch_rethook_trampoline,
#endif
	NULL
};

static unsigned long sizes[ARRAY_SIZE(handlers)] __ro_after_init;

/* Whether a tracer has put @addr in a slot */
bool adelie_is_diversion(unsigned long addr)
{
	for (int i = 0; handlers[i]; i++) {
		if (addr == (unsigned long)handlers[i])
			return true;
	}
	return false;
}

/* Whether a frame at @ip is a tracer's, whose callee may have the real address in a register */
bool adelie_is_undoing_diversion(unsigned long ip)
{
	for (int i = 0; handlers[i]; i++) {
		if (ip - (unsigned long)handlers[i] < sizes[i])
			return true;
	}
	return false;
}

static unsigned long *kept_by_graph(struct task_struct *task, const unsigned long *slot)
{
#ifdef CONFIG_FUNCTION_GRAPH_TRACER
	struct ftrace_ret_stack *entry;

	for (int i = 0; (entry = ftrace_graph_get_ret_stack(task, i)); i++) {
		if (entry->retp == slot && !adelie_is_diversion(entry->ret))
			return &entry->ret;
	}
#endif
	return NULL;
}

static unsigned long *kept_by_probe(struct task_struct *task, const unsigned long *slot)
{
#ifdef CONFIG_RETHOOK
	struct rethook_node *node;

	llist_for_each_entry(node, task->rethooks.first, llist) {
		if (node->frame == (unsigned long)slot && !adelie_is_diversion(node->ret_addr))
			return &node->ret_addr;
	}
#endif
	return NULL;
}

/* Where the real address for @slot is, or NULL. @task is held off the CPU. */
unsigned long *adelie_diverted_return(struct task_struct *task, const unsigned long *slot)
{
	return kept_by_graph(task, slot) ?: kept_by_probe(task, slot);
}

static int __init adelie_diversions_init(void)
{
	for (int i = 0; handlers[i]; i++) {
		/* Too much only puts a migration off. */
		if (!kallsyms_lookup_size_offset((unsigned long)handlers[i], &sizes[i], NULL))
			sizes[i] = SZ_256;
	}
	return 0;
}
core_initcall(adelie_diversions_init);
