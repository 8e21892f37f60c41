/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_BARE_H
#define _ADELIE_BARE_H

#include "code.h"
#include "operands.h"

/**
 * struct adelie_pointers - which values point into a function's stack
 * @regs: for each register, its distance from the return address's slot
 * @kept: the same for the first such pointer that was stored on the stack
 * @kept_at: its displacement there
 */
struct adelie_pointers {
	int regs[NR_REGS];
	int kept;
	int kept_at;
};

/**
 * struct adelie_bare - the way through a module's assembly
 * @around: the function that it is in, or NULL if that has no symbol
 * @needs_caller: some function does more with its caller's frame than a copy allows
 * @jumps_on: one with a wrapper makes a tail call
 * @follows: this one has no unwind data, and the rest is in use
 * @now: before the next instruction
 * @at_branch: at the last conditional branch
 */
struct adelie_bare {
	const struct adelie_function *around;
	bool needs_caller, jumps_on, follows;
	struct adelie_pointers now, at_branch;
};

int adelie_reject_slot(const struct adelie_site *site);
int adelie_check_argument(struct adelie_bare *bare, const struct adelie_site *site,
			  const struct adelie_operands *ops, long at);
int adelie_check_tail_call(struct adelie_bare *bare, const struct adelie_site *site);

void adelie_enter_function(struct adelie_bare *bare, const struct adelie_function *fn, bool is_bare);
bool adelie_is_own_frame(const struct adelie_bare *bare, int reg);
int adelie_check_bare(struct adelie_bare *bare, const struct adelie_site *site,
		      const struct adelie_operands *ops);
void adelie_follow_bare(struct adelie_bare *bare, const struct adelie_site *site,
			const struct adelie_operands *ops);

#endif /* _ADELIE_BARE_H */
