/* SPDX-License-Identifier: GPL-2.0-only */
/* A walk from one of a stack's code addresses to the next; see stack.c. */
#ifndef WALK_H
#define WALK_H

#include "runtime.h"

struct walk {
	const struct generation *generation;
	u64 *slot, bp;
	bool interrupted;	/* The slot is in a signal frame, and this is the stack pointer. */
	u64 sp, vdso_sp;
	struct known_site *known;	/* or NULL */

	/* What the slot holds. In the gate and the vDSO there is no row. */
	u64 address;
	struct place place;
	const struct row *row;
};

bool read_slot(struct walk *walk);
void step(struct walk *walk);

static inline u64 original_of(const struct walk *walk)
{
	return walk->place.object->base + walk->row->original + walk->place.offset - walk->row->offset;
}

static inline bool is_last(const struct walk *walk)
{
	return walk->row && (walk->row->base == BASE_OUTERMOST || walk->row->base == BASE_UNKNOWN);
}

static inline bool in_program(const struct walk *walk)
{
	return walk->row && walk->place.object != &objects[RUNTIME];
}

#endif
