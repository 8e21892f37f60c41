/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_GENERATION_H
#define _ADELIE_GENERATION_H

#include <linux/ktime.h>
#include <linux/llist.h>
#include <linux/percpu.h>

#include "core.h"
#include "vault.h"

/**
 * struct adelie_generation - the mover's notes on one alias of a module
 * @number: where the vault has the rest. adelie_number() checks it.
 * @module: the one that it belongs to, until that is unloaded
 * @count: the sum of its counts, when it was last seen idle
 * @retired_at: when a newer one replaced it
 * @fenced: there has been a barrier since
 * @node: in its module's list of retired generations, of spares or of bare ones
 * @age_node: in the list of all that are retired, or of those that wait for a flush
 * @seeds: for the address and the key, if it is set aside for a dormant module
 * @woken_node: in the list of those that a call has mapped
 */
struct adelie_generation {
	unsigned int number;
	struct adelie_module *module;
	u64 count;
	ktime_t retired_at;
	bool fenced;
	struct list_head node;
	struct list_head age_node;
	u64 seeds[2];
	struct llist_node woken_node;
};

DECLARE_PER_CPU(u64[ADELIE_MAX_GENERATIONS], adelie_calls);

static inline unsigned int adelie_route_number(const struct adelie_module *am)
{
	return am->route % ADELIE_MAX_MODULES;
}

static inline const struct adelie_route *adelie_route(const struct adelie_module *am)
{
	return &adelie_vault.routes[adelie_route_number(am)];
}

/* The number of the generation that calls into @am enter, or 0 if it is dormant */
static inline unsigned int adelie_current(const struct adelie_module *am)
{
	const u32 way = READ_ONCE(adelie_route(am)->way);

	return way & WAY_DORMANT ? 0 : way;
}

/* These need adelie_lock. */
int adelie_add_spares(struct adelie_module *am, unsigned int count);
struct adelie_generation *adelie_take_spare(struct adelie_module *am);
int adelie_prepare_generation(struct adelie_module *am);
void adelie_publish_generation(struct adelie_module *am, ktime_t now);
int adelie_first_generation(struct adelie_module *am);
void adelie_retire(struct adelie_generation *gen, ktime_t now);
bool adelie_was_used(const struct adelie_generation *gen);
void adelie_fence_generations(void);
bool adelie_unmap_idle_generations(void);
void adelie_recycle_generations(void);
void adelie_strip_spares(struct adelie_module *am);
void adelie_drop_generations(struct adelie_module *am);
void adelie_transfer_call(struct adelie_frame *frame);
ktime_t adelie_oldest_retirement(void);

/* These work in any context. */
unsigned int adelie_number(const struct adelie_generation *gen, unsigned int route);
void adelie_count_in(unsigned int number);
void adelie_count_out(unsigned int number);
void adelie_count_back(unsigned int number);

#endif /* _ADELIE_GENERATION_H */
