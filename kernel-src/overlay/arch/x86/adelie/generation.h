/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_GENERATION_H
#define _ADELIE_GENERATION_H

#include <linux/cleanup.h>
#include <linux/ktime.h>
#include <linux/llist.h>
#include <linux/rtmutex.h>

struct adelie_module;

/* Each only grows. A call may enter on one CPU and leave on another. */
struct adelie_calls {
	unsigned long entered;
	unsigned long left;
};

/**
 * struct adelie_generation - one alias of a module
 * @calls: the wrapped calls that have run in it
 * @delta: alias address minus home address, for all of the module's memory
 * @retired: a newer generation has replaced it, and it is not yet spare
 * @retired_at: when
 * @module: the module, or NULL once nothing is mapped
 * @node: in its module's list of retired generations, or in the list of spares
 * @suspected: 1 while it is among those that may have become idle
 * @suspect_node: in that list
 */
struct adelie_generation {
	struct adelie_calls __percpu *calls;
	unsigned long delta;
	bool retired;
	ktime_t retired_at;
	struct adelie_module *module;
	struct list_head node;
	int suspected;
	struct llist_node suspect_node;
};

/*
 * Guards all generations and the mapper. Nests inside module_mutex. Its holder
 * inherits the mover's priority, so that busy CPUs do not delay a move.
 */
extern struct rt_mutex adelie_lock;
DEFINE_LOCK_GUARD_0(adelie, rt_mutex_lock(&adelie_lock), rt_mutex_unlock(&adelie_lock))

/* These need adelie_lock. */
int adelie_new_generation(struct adelie_module *am);
void adelie_drop_generations(struct adelie_module *am);
void adelie_reap(void);

/* These work in any context. */
void adelie_count_out(struct adelie_generation *gen);
asmlinkage void adelie_wake_reaper(struct adelie_generation *gen);

#endif /* _ADELIE_GENERATION_H */
