// SPDX-License-Identifier: GPL-2.0-only
/* The state that every layer shares. */
#include <linux/preempt.h>

#include "core.h"

DEFINE_RT_MUTEX(adelie_lock);
struct adelie_stats adelie_totals;

/*
 * The module that runs far and has @addr, at home or in an alias; or NULL. The
 * caller has pinned it, or disabled preemption.
 */
struct adelie_module *adelie_far_at(unsigned long addr)
{
	struct module *mod;

	guard(preempt)();
	mod = __module_address(addr);
	return mod ? adelie_far(mod) : NULL;
}

bool adelie_has_alias(unsigned long addr)
{
	guard(preempt)();
	return adelie_far_at(addr);
}

/* Why it cannot move, as text that follows its name in a sentence; or NULL */
const char *adelie_obstacle(const struct adelie_module *am)
{
	if (am->movable || am->stays_home)
		return am->stays_home;
	return "was not built as movable: add it to MOVABLE_MODULES in config.py (CONFIG_ADELIE_MOVABLE_MODULES), and build again";
}
