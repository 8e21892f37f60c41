// SPDX-License-Identifier: GPL-2.0-only
/* The state that every layer shares. */
#include <linux/preempt.h>

#include "core.h"

DEFINE_RT_MUTEX(adelie_lock);
struct adelie_stats adelie_totals;

/* Whether @addr, at home or in an alias, is in a module that runs far */
bool adelie_has_alias(unsigned long addr)
{
	struct module *mod;

	guard(preempt)();
	mod = __module_address(addr);
	return mod && adelie_far(mod);
}
