/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_GENERATION_H
#define _ADELIE_GENERATION_H

#include <linux/ktime.h>
#include <linux/linkage.h>
#include <linux/llist.h>

struct adelie_frame;
struct adelie_module;
struct adelie_stack;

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
 * @key: a page that starts with the key for return addresses
 * @module: the module, or NULL once nothing is mapped
 * @node: in its module's list of retired generations, or in the list of spares
 * @age_node: in the list of all retired generations that are mapped
 * @suspected: 1 while it is among those that may have become idle
 * @suspect_node: in that list
 */
struct adelie_generation {
	struct adelie_calls __percpu *calls;
	unsigned long delta;
	bool retired;
	ktime_t retired_at;
	unsigned long *key;
	struct adelie_module *module;
	struct list_head node;
	struct list_head age_node;
	int suspected;
	struct llist_node suspect_node;
};

/* These need adelie_lock. */
int adelie_prepare_generation(struct adelie_module *am);
void adelie_publish_generation(struct adelie_module *am);
int adelie_new_generation(struct adelie_module *am);
void adelie_drop_generations(struct adelie_module *am);
void adelie_unmap_idle_generations(void);
void adelie_transfer_call(struct adelie_frame *frame);
ktime_t adelie_oldest_retirement(void);

/* These work in any context. */
void adelie_count_out(struct adelie_generation *gen);
asmlinkage void adelie_left_retired(struct adelie_generation *gen, struct adelie_stack *stack);

#endif /* _ADELIE_GENERATION_H */
