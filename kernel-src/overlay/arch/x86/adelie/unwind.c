// SPDX-License-Identifier: GPL-2.0-only
/* Backtraces through movable modules, and the calls that a dying task leaves open. */
#include <linux/adelie.h>
#include <linux/sched.h>

#include <asm/orc_types.h>
#include <asm/unwind.h>

#include "core.h"
#include "generation.h"
#include "stubs.h"
#include "trampoline.h"

#define STUB_ORC(words) {				\
	.type		= ORC_TYPE_CALL,		\
	.sp_reg		= ORC_REG_SP,			\
	.sp_offset	= (1 + (words)) * sizeof(long),	\
	.bp_reg		= ORC_REG_UNDEFINED,		\
}

static struct orc_entry stub_orc[] __ro_after_init = { STUB_ORC(0), STUB_ORC(1) };

/* How to unwind from the home address @ip, if it is in code that objtool never saw */
struct orc_entry *adelie_stub_orc(const struct module *mod, unsigned long ip)
{
	const struct adelie_module *am = adelie_movable(mod);

	if (!am)
		return NULL;
	if (adelie_area_contains(am, &am->plt, ip))
		return &stub_orc[adelie_plt_has_pushed(ip)];
	if (adelie_area_contains(am, &am->fixed, ip))
		return &stub_orc[0];
	return NULL;
}

/*
 * The address to look up in @mod's symbols. A wrapper goes by the name of its
 * function, so that %ps prints what it would without Adelie.
 */
unsigned long adelie_symbol_address(const struct module *mod, unsigned long addr)
{
	const struct adelie_module *am = adelie_movable(mod);

	if (am && adelie_area_contains(am, &am->wrappers, addr))
		return adelie_wrapped_function(am, addr);
	return adelie_home(addr);
}

/* Without retpolines the call is patched to a shorter one, followed by a NOP. */
static bool returns_to_trampoline(unsigned long ip)
{
	return ip > (unsigned long)adelie_trampoline_call &&
	       ip <= (unsigned long)adelie_trampoline_return;
}

/*
 * The current task will never return. Finding its calls by unwinding keeps the
 * cost of that away from the trampoline.
 */
void adelie_abandon_calls(void)
{
	struct unwind_state state;

	for (unwind_start(&state, current, NULL, NULL);
	     !unwind_done(&state) && !unwind_error(&state); unwind_next_frame(&state)) {
		struct adelie_generation **slot = (void *)state.bp + FRAME_generation;

		if (!returns_to_trampoline(state.ip) ||
		    !on_stack(&state.stack_info, slot, sizeof(*slot)) || !*slot)
			continue;

		/* An oops on the way out would come here a second time. */
		adelie_count_out(xchg(slot, NULL));
	}
}
