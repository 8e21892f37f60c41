// SPDX-License-Identifier: GPL-2.0-only
/* What randmod drives: choosing modules, and a round of moves. */
#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/export.h>
#include <linux/kthread.h>
#include <linux/preempt.h>

#include "cpus.h"
#include "dormancy.h"
#include "generation.h"
#include "pool.h"
#include "reaper.h"
#include "sleepers.h"
#include "wakeup.h"

/* Interrupts are off while the vault is open, so it is closed after this many modules. */
#define PUBLISHED_AT_ONCE	32

/* Under adelie_lock: the modules that move, and those of them that are not dormant */
static LIST_HEAD(chosen);
static LIST_HEAD(awake);
static bool with_dormancy;
/* A call that was under way during the last round may have left a used stack in a pool. */
static bool unsettled;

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

static void set_limit(struct adelie_module *am, unsigned long limit)
{
	guard(adelie_vault)();
	adelie_window->routes[adelie_route_number(am)].limit = limit;
	WRITE_ONCE(adelie_window->limits[adelie_current(am)], limit);
}

/* Afterwards no call is waking a module, or has one to hand back. */
static void wake_all(void)
{
	struct adelie_module *am;

	list_for_each_entry(am, &chosen, chosen_node)
		adelie_wake(adelie_route_number(am));
	if (!list_empty(&chosen))
		adelie_fence();
	adelie_adopt_woken(&awake);
}

/**
 * adelie_choose() - say which modules adelie_move() moves from now on
 * @mods: modules from adelie_get(), which stay pinned until they are no longer chosen
 * @count: how many, or 0 when the moves end
 * @stacks: calls into them run on pooled stacks
 * @dormancy: those that are not called need not be mapped
 */
void adelie_choose(struct module *const *mods, unsigned int count, bool stacks, bool dormancy)
{
	struct adelie_module *am, *next;
	bool stale = false;
	LIST_HEAD(earlier);

	guard(adelie)();
	stacks = stacks && count && adelie_stack_range;
	with_dormancy = dormancy && adelie_can_be_dormant();

	wake_all();
	list_splice_init(&chosen, &earlier);
	if (stacks)
		adelie_want_stacks(true);

	for (unsigned int i = 0; i < count; i++) {
		am = mods[i]->arch.adelie;
		list_move_tail(&am->chosen_node, &chosen);
		list_move_tail(&am->awake_node, &awake);
		set_limit(am, stacks ? adelie_stack_range : LIMIT_OWN_STACK);
		/* After a failure, the first round tries again. */
		stale |= adelie_add_spares(am, with_dormancy ? ARRAY_SIZE(am->set_aside) : 1) > 0;
	}
	list_for_each_entry(am, &earlier, chosen_node) {
		list_del_init(&am->awake_node);
		set_limit(am, LIMIT_OWN_STACK);
	}
	if (stale)
		adelie_flush();

	if (!stacks)
		adelie_want_stacks(false);
	adelie_fence();
	adelie_reap();
	if (!stacks)
		adelie_free_spare_stacks();

	if (!list_empty(&earlier))
		adelie_flush_idle_cpus_too();
	list_for_each_entry_safe(am, next, &earlier, chosen_node) {
		list_del_init(&am->chosen_node);
		adelie_strip_spares(am);
	}

	adelie_reap_in_background(!count);
	if (count)
		adelie_announce_work();
}
EXPORT_SYMBOL_GPL(adelie_choose);

static bool has_work(void)
{
	return READ_ONCE(unsettled) || !list_empty(&awake) || adelie_some_have_woken() ||
	       adelie_has_leftovers();
}

/**
 * adelie_wait_for_work() - let a kernel thread sleep while every chosen module is dormant
 *
 * Return: whether it had to wait.
 */
bool adelie_wait_for_work(void)
{
	if (has_work())
		return false;
	wait_event_idle(adelie_no_work, has_work() || kthread_should_stop());
	return true;
}
EXPORT_SYMBOL_GPL(adelie_wait_for_work);

/* A sleeper in an older generation needs a current one to be taken along to. */
static bool is_unused(const struct adelie_module *am)
{
	return with_dormancy && list_empty(&am->retired) && !adelie_was_used(am->generation);
}

static void publish_all(ktime_t now)
{
	struct adelie_module *am = list_first_entry(&awake, typeof(*am), awake_node);

	while (!list_entry_is_head(am, &awake, awake_node)) {
		unsigned int left = PUBLISHED_AT_ONCE;

		guard(adelie_vault)();
		list_for_each_entry_from(am, &awake, awake_node) {
			if (!left--)
				break;
			if (!am->next)
				continue;
			adelie_publish_generation(am, now);
			WRITE_ONCE(am->moves, am->moves + 1);
		}
	}
}

/**
 * adelie_move() - move the chosen modules to new random addresses
 * @now: the time
 * @period: the time until the next round
 *
 * One that has not been called since the last round becomes dormant instead. The
 * stacks that have been used are replaced too. All the old mappings that no call
 * is in go at once, with one TLB flush.
 *
 * Return: 0, or -ENOMEM if any of the modules had to stay where it was.
 */
int adelie_move(ktime_t now, ktime_t period)
{
	struct adelie_module *am, *next;
	bool stale = false;
	LIST_HEAD(dormant);
	int ret = 0;

	guard(adelie)();
	/* While a CPU comes or goes no alias can be removed, and more would only add to them. */
	if (!adelie_mend_fence())
		return 0;

	adelie_adopt_woken(&awake);
	WRITE_ONCE(unsettled, !list_empty(&awake) || adelie_has_leftovers());

	list_for_each_entry_safe(am, next, &awake, awake_node) {
		int result;

		if (is_unused(am)) {
			result = adelie_make_dormant(am, now);
			if (!result) {
				list_move(&am->awake_node, &dormant);
				continue;
			}
			stale |= result > 0;
		}
		result = adelie_prepare_generation(am);
		stale |= result > 0;
		ret = min(ret, result);
	}
	if (stale)
		adelie_flush();
	publish_all(now);

	adelie_fence();
	adelie_migrate_sleepers(now, period / 8);
	adelie_reap();

	list_for_each_entry_safe(am, next, &dormant, awake_node) {
		list_del_init(&am->awake_node);
		/* A call slipped in. If it sleeps, it needs a generation to be taken along to. */
		if (!list_empty(&am->retired))
			adelie_use(am);
	}
	return ret;
}
EXPORT_SYMBOL_GPL(adelie_move);

/**
 * adelie_tidy() - remove what earlier moves have left behind, as far as possible
 * @period: the time between rounds, or 0 to take as long as it needs
 */
void adelie_tidy(ktime_t period)
{
	guard(adelie)();
	if (period) {
		adelie_search_for_sleepers(ktime_get(), period / 8);
	} else {
		adelie_fence();
		adelie_migrate_all();
	}
	adelie_reap();
}
EXPORT_SYMBOL_GPL(adelie_tidy);

/**
 * adelie_read_stats() - take a consistent copy of the totals
 * @stats: where to put it
 */
void adelie_read_stats(struct adelie_stats *stats)
{
	guard(adelie)();
	adelie_adopt_woken(&awake);
	*stats = adelie_totals;
	stats->stacks_missed = adelie_missed_stacks();
}
EXPORT_SYMBOL_GPL(adelie_read_stats);
