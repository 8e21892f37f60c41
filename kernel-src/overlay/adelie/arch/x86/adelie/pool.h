/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_POOL_H
#define _ADELIE_POOL_H

#include <linux/percpu.h>

#include "stack.h"

#define ADELIE_FRESH_STACKS	8

/* In a pool's round: the mover has retired its used stacks, while the CPU was idle */
#define POOL_TAKEN		BIT(63)

/**
 * struct adelie_pool - one CPU's stacks
 * @slot: the ticket of the one that the next call takes, or a number that is not negative
 * @round: the last round that the CPU has taken part in
 * @used: a list of the others that have been used in that round
 * @nr_used: how many
 * @last_call: the last round in which a call on this CPU wanted a stack
 * @fresh: those that the mover has provided. Each entry only changes by an atomic exchange.
 */
struct adelie_pool {
	long slot;
	unsigned long round;
	struct llist_node *used;
	unsigned int nr_used;
	unsigned long last_call;
	struct adelie_stack *fresh[ADELIE_FRESH_STACKS];
};

DECLARE_PER_CPU_ALIGNED(struct adelie_pool, adelie_pool);

/* These need adelie_lock. */
void adelie_want_stacks(bool wanted);
void adelie_renew_pools(unsigned long round);
bool adelie_take_used_stacks(int cpu, unsigned long round);

/* On the pool's own CPU with interrupts off, or on any if that one is dead */
void adelie_give_up_used_stacks(struct adelie_pool *pool, unsigned long round);

/* These work in any context. */
asmlinkage void adelie_take_stack(long *ticket);
asmlinkage void adelie_put_stack(long ticket);
unsigned long adelie_missed_stacks(void);

#endif /* _ADELIE_POOL_H */
