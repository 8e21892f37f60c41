/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_GENERATION_H
#define _ADELIE_GENERATION_H

#include <linux/ktime.h>
#include <linux/mutex.h>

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
 * @retired: a newer generation has replaced it
 * @retired_at: when
 * @module: the module, or NULL once nothing is mapped
 * @node: in the list of retired generations, or of spare ones
 */
struct adelie_generation {
	struct adelie_calls __percpu *calls;
	unsigned long delta;
	bool retired;
	ktime_t retired_at;
	struct adelie_module *module;
	struct list_head node;
};

/* Guards all generations and the mapper. Nests inside module_mutex. */
extern struct mutex adelie_lock;

/* These need adelie_lock. */
int adelie_new_generation(struct adelie_module *am);
void adelie_drop_generations(struct adelie_module *am);
void adelie_reap(void);
s64 adelie_oldest_ms(const struct adelie_module *am);

/* These work in any context. */
void adelie_count_out(struct adelie_generation *gen);
asmlinkage void adelie_wake_reaper(void);

#endif /* _ADELIE_GENERATION_H */
