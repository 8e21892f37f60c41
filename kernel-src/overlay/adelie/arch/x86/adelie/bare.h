/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_BARE_H
#define _ADELIE_BARE_H

#include "code.h"
#include "operands.h"

/**
 * struct adelie_pointers - which values point into a function's stack
 * @regs: for each register, its distance from the return address's slot
 * @kept: the same for the last such pointer that was stored on the stack
 * @kept_at: where that was, from %rsp
 */
struct adelie_pointers {
	int regs[NR_REGS];
	int kept;
	int kept_at;
};

/**
 * struct adelie_bare - the way through a function that has no unwind data
 * @fn: the function, or NULL outside one
 * @now: before the next instruction
 * @at_branch: at the last conditional branch
 */
struct adelie_bare {
	const struct adelie_function *fn;
	struct adelie_pointers now, at_branch;
};

int adelie_reject_slot(const struct adelie_site *site);
int adelie_reject_callers_frame(const struct adelie_site *site);
bool adelie_fetches_argument(const struct adelie_site *site, const struct adelie_operands *ops,
			     long at);

void adelie_enter_bare(struct adelie_bare *bare, const struct adelie_site *site);
bool adelie_is_own_frame(const struct adelie_bare *bare, int reg);
int adelie_check_bare(const struct adelie_bare *bare, const struct adelie_site *site,
		      const struct adelie_operands *ops);
void adelie_follow_bare(struct adelie_bare *bare, const struct adelie_site *site,
			const struct adelie_operands *ops);

#endif /* _ADELIE_BARE_H */
