/* SPDX-License-Identifier: GPL-2.0-only */
/* A walk from one of a stack's code addresses to the next; see stack.c. */
#ifndef WALK_H
#define WALK_H

#include "runtime.h"

#define RSP	4	/* as instructions number it */

struct walk {
	const struct generation *generation;
	u64 *slot, bp;
	bool interrupted;	/* The slot is in a signal frame, and this is the stack pointer. */
	u64 sp, vdso_sp;
	struct known_site *known;	/* or NULL */
	const struct sigcontext *registers;	/* if they still hold for this frame */

	/* What the slot holds. In the gate and the vDSO there is no row. */
	u64 address;
	struct place place;
	const struct row *row;
};

struct known_site *known_sites(struct thread *thread);
bool read_slot(struct walk *walk);
void step(struct walk *walk);
struct walk walk_from(u64 *slot, u64 bp);

static inline bool is_encrypted(u64 value)
{
	return (int64_t)value < 0;
}

static inline u64 original_of(const struct walk *walk)
{
	return walk->place.object->base + walk->row->original + walk->place.offset - walk->row->offset;
}

static inline bool is_last(const struct walk *walk)
{
	const struct row *row = walk->row;
	bool needs_register = row && (row->base == BASE_REGISTER ||
				      (row->base == BASE_LOADED && (row->via != RSP || row->index)));

	return row && (row->base == BASE_OUTERMOST || row->base == BASE_UNKNOWN ||
		       (needs_register && !walk->registers));
}

static inline bool in_program(const struct walk *walk)
{
	return walk->row && walk->place.object != &objects[RUNTIME];
}

#endif
