/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_STACK_H
#define _ADELIE_STACK_H

#include <linux/llist.h>
#include <linux/percpu.h>
#include <linux/pgtable.h>

struct module;

#define ADELIE_STACK_PAGES	(THREAD_SIZE / PAGE_SIZE)
#define ADELIE_POOL_SLOTS	16

/* Stacks lie in this part of vmalloc space, each above a guard of its own size. */
#define ADELIE_STACK_RANGE_SIZE	(16 * PGDIR_SIZE)
extern unsigned long adelie_stack_range;

/**
 * struct adelie_stack - a pooled stack. The private field of each of its pages points here.
 * @top: the stack pointer that a call starts with
 * @link: the trampoline's frame on the stack that the latest call came from;
 *	  0 until it has been used at this address, and again just before it leaves it
 * @node: in one of the lists of stack.c, unless it is in a pool or in use
 * @owner: a task that is dying on it, or NULL
 * @ptes: the entries that map it
 */
struct adelie_stack {
	unsigned long top;
	unsigned long link;
	struct llist_node node;
	struct task_struct *owner;
	pte_t ptes[ADELIE_STACK_PAGES];
};

struct adelie_pool {
	struct adelie_stack *slots[ADELIE_POOL_SLOTS];
};

DECLARE_PER_CPU_ALIGNED(struct adelie_pool, adelie_pool);

/* These need adelie_lock. */
void adelie_request_stacks(struct module *const *mods, unsigned int count, bool on);
void adelie_replace_used_stacks(void);
void adelie_balance_pools(void);
bool adelie_unmap_retired_stacks(void);
void adelie_recycle_stacks(void);

/* These work in any context. */
asmlinkage void adelie_take_stack(struct adelie_stack **place);
asmlinkage void adelie_put_stack(struct adelie_stack *stack);
void adelie_retire_stack(struct adelie_stack *stack);
void adelie_orphan_stack(struct adelie_stack *stack);
unsigned long adelie_missed_stacks(void);

#endif /* _ADELIE_STACK_H */
