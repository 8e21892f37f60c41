// SPDX-License-Identifier: GPL-2.0-only
/* What randmod drives: choosing modules, and a round of moves. */
#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/export.h>
#include <linux/preempt.h>

#include "core.h"
#include "cover.h"
#include "generation.h"
#include "mapper.h"
#include "reaper.h"
#include "sleepers.h"
#include "stack.h"

/**
 * adelie_get() - find a module that can move, and pin it
 * @name: its name, with underscores for dashes
 * @why: set on failure, to text that follows the name in a sentence
 *
 * Return: the module, which the caller releases with module_put(), or NULL.
 */
struct module *adelie_get(const char *name, const char **why)
{
	struct module *mod;

	guard(preempt)();
	mod = find_module(name);

	if (!mod)
		*why = "is not loaded: check the name against lsmod, or load it first";
	else if (!mod->arch.adelie->movable)
		*why = "was not built as movable: add it to MOVABLE_MODULES in config.py (CONFIG_ADELIE_MOVABLE_MODULES), and build again";
	else if (mod->arch.adelie->stays_home)
		*why = mod->arch.adelie->stays_home;
	else if (!READ_ONCE(mod->arch.adelie->settled) || !try_module_get(mod))
		*why = "is being loaded or unloaded: try again";
	else
		return mod;
	return NULL;
}
EXPORT_SYMBOL_GPL(adelie_get);

/**
 * adelie_move() - move modules to new random addresses
 * @mods: modules from adelie_get()
 * @count: how many
 *
 * The stacks that have been used are replaced too. All the old mappings that no
 * call is in go at once, with one TLB flush. Each of the others goes within half
 * a period of when its last call has left or has been migrated.
 *
 * Return: 0, or -ENOMEM if any of the modules had to stay where it was.
 */
int adelie_move(struct module *const *mods, unsigned int count)
{
	int ret = 0;

	guard(adelie)();

	for (unsigned int i = 0; !ret && i < count; i++)
		ret = adelie_prepare_generation(mods[i]->arch.adelie);

	/* For the dummies that FLARE had in those places, and for what a failure has unmapped */
	adelie_flush();

	for (unsigned int i = 0; i < count; i++) {
		struct adelie_module *am = mods[i]->arch.adelie;

		if (!am->next)
			continue;
		adelie_publish_generation(am);
		WRITE_ONCE(am->moves, am->moves + 1);
	}
	adelie_replace_used_stacks();
	adelie_migrate_sleepers(adelie_period() / 8);
	adelie_end_round(ret && !flare_enabled);
	return ret;
}
EXPORT_SYMBOL_GPL(adelie_move);

/**
 * adelie_tidy() - remove what earlier moves have left behind, as far as possible
 */
void adelie_tidy(void)
{
	guard(adelie)();
	adelie_migrate_all();
	adelie_reap();
}
EXPORT_SYMBOL_GPL(adelie_tidy);

/**
 * adelie_switch_stacks() - ask for calls into modules to run on pooled stacks
 * @mods: modules from adelie_get()
 * @count: how many
 * @on: true to ask, and false to take one such request back
 */
void adelie_switch_stacks(struct module *const *mods, unsigned int count, bool on)
{
	if (!adelie_stack_range)
		return;

	guard(adelie)();
	adelie_request_stacks(mods, count, on);
	adelie_reap();
}
EXPORT_SYMBOL_GPL(adelie_switch_stacks);

/**
 * adelie_read_stats() - take a consistent copy of the totals
 * @stats: where to put it
 */
void adelie_read_stats(struct adelie_stats *stats)
{
	guard(adelie)();
	*stats = adelie_totals;
	stats->stacks_missed = adelie_missed_stacks();
}
EXPORT_SYMBOL_GPL(adelie_read_stats);
