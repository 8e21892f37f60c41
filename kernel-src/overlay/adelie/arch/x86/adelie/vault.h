/* SPDX-License-Identifier: GPL-2.0-only */
/* The tables that say where a call goes, which stack it gets, and which pages a move maps. */
#ifndef _ADELIE_VAULT_H
#define _ADELIE_VAULT_H

#include <linux/cleanup.h>
#include <linux/module.h>

#include "trampoline.h"

#define ADELIE_MAX_MODULES	4096
/* The most that a generation has: the key's, and those of its jumps */
#define ADELIE_OWN_PAGES	8
#define ADELIE_MAX_STACKS	(STACK_HANDLES / 8)
#define ADELIE_STACK_PAGES	(THREAD_SIZE / PAGE_SIZE)

/* Beside the start of the range of stacks, a generation's limit can be one of these. */
#define LIMIT_CLOSED		0
#define LIMIT_OWN_STACK		1

/* In a route's way, above the number */
#define WAY_DORMANT		BIT(16)

/**
 * struct adelie_segment - home pages that every generation maps
 * @home: address of the first page, which is in the top 2 GB
 * @pages: how many there are
 */
struct adelie_segment {
	s32 home;
	unsigned int pages;
};

/**
 * struct adelie_route - the way into one module, and what its generations are made of
 * @way: the number of the generation that new calls enter. Wrappers read the low 16 bits.
 * @key_home: where the code looks for its key
 * @first: the lowest home address that a generation has mapped
 * @end: and where the highest ends
 * @limit: what a generation's limit is while calls may enter it
 * @module: the rest of what is known of it
 * @segments: by kind of memory
 * @jumps: in the near range, the pages of which each generation has a copy
 * @nr_jumps: how many jumps they hold
 */
struct adelie_route {
	u32 way;
	s32 key_home;
	s32 first, end;
	unsigned long limit;
	struct adelie_module *module;
	struct adelie_segment segments[MOD_MEM_NUM_TYPES];
	struct adelie_segment jumps;
	unsigned int nr_jumps;
};

/**
 * struct adelie_stack_memory - where a pooled stack is, and what it is made of
 * @top: the stack pointer that a call starts with
 * @frames: of its pages, and then of its tree. Each has STACK_FRAME_MARK set.
 *
 * A damaged handle can pick any word of this for a stack pointer, so no other is an address.
 */
struct adelie_stack_memory {
	unsigned long top;
	unsigned long frames[ADELIE_STACK_PAGES + 1];
} __aligned(64);

#define STACK_FRAME_MARK	BIT(63)

/**
 * struct adelie_vault - all of these tables. Generation 0 and route 0 are never used.
 * @limits: for each generation: a call whose stack pointer is below this takes a pooled stack
 * @deltas: its alias address minus the home address, for all of the module's memory
 * @stacks: by number
 * @owners: the number of each generation's route
 * @keys: the page of each generation's key. Its private field has the generation's tree.
 *	  The pages of its jumps follow it.
 * @routes: by number
 */
struct adelie_vault {
	unsigned long limits[ADELIE_MAX_GENERATIONS];
	unsigned long deltas[ADELIE_MAX_GENERATIONS];
	struct adelie_stack_memory stacks[ADELIE_MAX_STACKS];
	u16 owners[ADELIE_MAX_GENERATIONS];
	struct page *keys[ADELIE_MAX_GENERATIONS];
	struct adelie_route routes[ADELIE_MAX_MODULES];
} __aligned(PAGE_SIZE);

extern struct adelie_vault adelie_vault;

/* While the vault is open, it can be written at these addresses, on this CPU alone. */
#define ADELIE_WINDOW		BIT(40)
#define adelie_window		((struct adelie_vault *)ADELIE_WINDOW)
#define adelie_window_key(number) \
	((unsigned long *)((void *)(adelie_window + 1) + (number) * ADELIE_OWN_PAGES * PAGE_SIZE))
#define adelie_window_jumps(number)	((void *)adelie_window_key(number) + PAGE_SIZE)

struct adelie_outside {
	unsigned long flags, cr3, dr7;
	struct mm_struct *mm;
};

/* These work in any context. Interrupts are off in between. */
struct adelie_outside adelie_open_vault(void);
void adelie_close_vault(const struct adelie_outside *outside);

DEFINE_LOCK_GUARD_0(adelie_vault, _T->outside = adelie_open_vault(),
		    adelie_close_vault(&_T->outside), struct adelie_outside outside)

/* These need adelie_lock, and a flush of every TLB has to come between the two. */
struct page *adelie_alloc_hidden(unsigned int number, unsigned int pages);
void adelie_free_hidden(unsigned int number, struct page *first, unsigned int pages);

#endif /* _ADELIE_VAULT_H */
