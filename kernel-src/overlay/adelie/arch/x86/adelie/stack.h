/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_STACK_H
#define _ADELIE_STACK_H

#include <linux/cache.h>
#include <linux/llist.h>

#include <asm/adelie.h>

#include "vault.h"

/**
 * struct adelie_stack - what changes of a pooled stack. Its pages' private fields point here.
 * @link: the trampoline's frame on the stack that the latest call came from;
 *	  0 until it has been used at this address, and again just before it leaves it
 * @round: the round in which it was first used
 * @node: in a list, unless it is in a slot, among the fresh ones or in use
 * @owner: a task that is dying on it, or NULL
 */
struct adelie_stack {
	unsigned long link;
	unsigned long round;
	struct llist_node node;
	struct task_struct *owner;
} __aligned(64);

extern struct adelie_stack adelie_stacks[ADELIE_MAX_STACKS];
extern struct llist_head adelie_retired_stacks;

/* A pointer to a stack lies in writable memory, so it only ever counts as an index. */
static __always_inline unsigned int adelie_stack_number(const void *within)
{
	return (unsigned long)(within - (void *)adelie_stacks) / sizeof(*adelie_stacks) %
	       ADELIE_MAX_STACKS;
}

static __always_inline struct adelie_stack *adelie_stack_at(const void *within)
{
	return within ? &adelie_stacks[adelie_stack_number(within)] : NULL;
}

/* To and from what a slot or a frame has: the handle, less STACK_HANDLES */
static __always_inline long adelie_stack_ticket(const struct adelie_stack *stack)
{
	return 8L * adelie_stack_number(stack) - STACK_HANDLES;
}

static __always_inline struct adelie_stack *adelie_stack_of(long ticket)
{
	return &adelie_stacks[(u16)ticket / 8];
}

/* This works in any context, and in code that may not be instrumented. */
static __always_inline void adelie_retire_stack(struct adelie_stack *stack)
{
	stack->node.next = READ_ONCE(adelie_retired_stacks.first);
	while (!raw_try_cmpxchg(&adelie_retired_stacks.first, &stack->node.next, &stack->node))
		;
}

/* These need adelie_lock. */
struct adelie_stack *adelie_make_stack(int node);
bool adelie_unmap_retired_stacks(void);
void adelie_recycle_stacks(void);
void adelie_stock_spare_stacks(void);
unsigned long adelie_free_spare_stacks(void);

/* These work in any context. */
asmlinkage void adelie_erase_stack(long handle);
void adelie_orphan_stack(struct adelie_stack *stack);

#endif /* _ADELIE_STACK_H */
