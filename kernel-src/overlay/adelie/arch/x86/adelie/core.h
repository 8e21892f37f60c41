/* SPDX-License-Identifier: GPL-2.0-only */
/* The state that every layer shares. The Makefile lists the layers. */
#ifndef _ADELIE_CORE_H
#define _ADELIE_CORE_H

#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/module.h>
#include <linux/pgtable.h>
#include <linux/rtmutex.h>

/*
 * Guards the generations, the mapper and the making of stacks. Nests inside
 * module_mutex. Its holder inherits the mover's priority, so that busy CPUs do
 * not delay a move.
 */
extern struct rt_mutex adelie_lock;
DEFINE_LOCK_GUARD_0(adelie, rt_mutex_lock(&adelie_lock), rt_mutex_unlock(&adelie_lock))

/* Under adelie_lock */
extern struct adelie_stats adelie_totals;

/**
 * struct adelie_area - space that Adelie adds to a module
 * @type: the memory that it is part of
 * @offset: where it starts in that memory
 * @size: its size in bytes
 */
struct adelie_area {
	enum mod_mem_type type;
	unsigned int offset;
	unsigned int size;
};

/**
 * struct adelie_module - Adelie's view of a module. Every module has one.
 * @route: where the vault has what its calls and its moves depend on, or 0
 * @generation: the mapping that new calls enter, or NULL if the mover knows of none
 * @next: the mapping that is about to replace it, during a round of moves
 * @set_aside: for the calls that wake it, while it is dormant
 * @generations: how many it has in all
 * @spares: those that are not mapped
 * @bare: those that have no pages either
 * @node: in the policy's list of all modules, once it has settled
 * @awake_node: in the list of those that are not dormant
 * @mod: the module, once it has been placed
 * @load: the loader's state, until the sweep is done
 * @retry_reason: where to write why it has to be loaded again, at home; until it has started
 * @movable: it was built to move
 * @stays_home: why the module runs at home, or NULL if it runs far, from an alias
 * @leaps: it, or a module that it calls, can leave frames without returning from them
 * @home_start: where the search for its home starts, or 0 for the usual place.
 *		Under FLARE, it is an offset into each zone.
 * @unencrypted: how many of its functions leave their return address plain
 * @shuffled: how many sections of its code were given a random place
 * @got: the addresses that the code loads, read-only
 * @plt: stubs for branches that leave the module, at the end of its moving text
 * @jumps: in the near range, direct jumps to the kernel, after @plt. Each generation has a copy.
 * @nr_jumps: how many of them are used
 * @ftrace_stub: what a site calls while it is traced
 * @fixed: the text that stays executable at home: static call trampolines,
 *	   then @wrappers. It is all of MOD_FIXED_TEXT, which no alias includes.
 * @wrappers: a stub for each function whose address is taken. It can grow to the end of @fixed.
 * @retired: its retired generations, oldest first
 * @oldest_retired_at: when the first of them was retired, or 0; for readers without the lock
 * @settled: init has returned, so its route is final and moves are allowed
 * @listed_ms: the period that the policy gives it, or 0
 * @rounds: it moves in one of so many rounds, or with 0 in none
 * @stalled: it had to skip its last move
 * @moves: how often it has moved
 * @has_sysfs: its randmod directory exists
 *
 * Apart from @got, the areas are empty unless the module was laid out to run far.
 */
struct adelie_module {
	unsigned int route;
	struct adelie_generation *generation;
	struct adelie_generation *next;
	struct adelie_generation *set_aside[2];
	unsigned int generations;
	struct list_head spares;
	struct list_head bare;
	struct list_head node;
	struct list_head awake_node;

	struct module *mod;
	struct adelie_load *load;
	char *retry_reason;
	bool movable;
	const char *stays_home;
	bool leaps;
	unsigned long home_start;
	unsigned int unencrypted;
	unsigned int shuffled;

	struct adelie_area got, plt, jumps, fixed, wrappers;
	unsigned int nr_jumps;
	u8 *ftrace_stub;

	struct list_head retired;
	ktime_t oldest_retired_at;

	bool settled;
	unsigned int listed_ms;
	unsigned int rounds;
	bool stalled;
	u64 moves;
	bool has_sysfs;
};

/* The module's state if it runs from an alias, or else NULL */
static inline struct adelie_module *adelie_far(const struct module *mod)
{
	struct adelie_module *am = mod->arch.adelie;

	return am && !am->stays_home ? am : NULL;
}

struct adelie_module *adelie_far_at(unsigned long addr);
const char *adelie_obstacle(const struct adelie_module *am);

static inline void *adelie_area_base(const struct adelie_module *am,
				     const struct adelie_area *area)
{
	return am->mod->mem[area->type].base + area->offset;
}

static inline bool adelie_area_contains(const struct adelie_module *am,
					const struct adelie_area *area, unsigned long addr)
{
	return addr - (unsigned long)adelie_area_base(am, area) < area->size;
}

/* Where the code looks for its key. At home that is the guard page after the data. */
static inline unsigned long adelie_key_home(const struct adelie_module *am)
{
	const struct module_memory *data = &am->mod->mem[MOD_DATA];

	return (unsigned long)data->base + data->size;
}

/* Whether the home address @addr is one that generations map */
static inline bool adelie_is_aliased(const struct adelie_module *am, unsigned long addr)
{
	return within_module(addr, am->mod) && !adelie_area_contains(am, &am->fixed, addr);
}

/* Whether the home address @addr is code that runs from an alias */
static inline bool adelie_is_moving_text(const struct adelie_module *am, unsigned long addr)
{
	return within_module_mem_type(addr, am->mod, MOD_TEXT) ||
	       within_module_mem_type(addr, am->mod, MOD_INIT_TEXT);
}

#endif /* _ADELIE_CORE_H */
