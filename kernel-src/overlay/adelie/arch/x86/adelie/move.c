// SPDX-License-Identifier: GPL-2.0-only
/* Choosing modules, and a round of moves. */
#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/export.h>
#include <linux/kthread.h>
#include <linux/preempt.h>

#include "cpus.h"
#include "dormancy.h"
#include "generation.h"
#include "move.h"
#include "pool.h"
#include "reaper.h"
#include "sleepers.h"
#include "wakeup.h"

/* Interrupts are off while the vault is open, so it is closed after this many modules. */
#define PUBLISHED_AT_ONCE	32

unsigned int adelie_round_ms = ADELIE_DEFAULT_PERIOD_MS;

/* Under adelie_lock: the modules that move and are not dormant */
static LIST_HEAD(awake);
static bool with_dormancy;
static unsigned long beats;
/* A call that was under way during the last round may have left a used stack in a pool. */
static bool unsettled;

static void set_limit(struct adelie_module *am, unsigned long limit)
{
	guard(adelie_vault)();
	adelie_window->routes[adelie_route_number(am)].limit = limit;
	WRITE_ONCE(adelie_window->limits[adelie_current(am)], limit);
}

static unsigned int wanted_period(const struct adelie_module *am)
{
	return adelie_obstacle(am) ? 0 : am->listed_ms;
}

static bool changes(const struct adelie_module *am, unsigned long limit)
{
	return am->rounds && (!wanted_period(am) || !with_dormancy || adelie_route(am)->limit != limit);
}

/* Afterwards no call is waking a module that has to change, or has one to hand back. */
static void wake_those_that_change(struct list_head *modules, unsigned long limit)
{
	struct adelie_module *am;
	bool any = false;

	list_for_each_entry(am, modules, node) {
		if (changes(am, limit)) {
			adelie_wake(adelie_route_number(am));
			any = true;
		}
	}
	if (any)
		adelie_fence();
	adelie_adopt_woken(&awake);

	/* The barrier does not wait for a CPU that is coming or going. */
	list_for_each_entry(am, modules, node) {
		for (; changes(am, limit) && !am->generation; cpu_relax())
			adelie_adopt_woken(&awake);
	}
}

/* Returns whether a flush has to follow. */
static bool include(struct adelie_module *am, unsigned long limit)
{
	const bool joins = !am->rounds;

	WRITE_ONCE(am->rounds, wanted_period(am) / adelie_round_ms);
	if (adelie_route(am)->limit != limit)
		set_limit(am, limit);
	if (!joins)
		return false;

	list_add_tail(&am->awake_node, &awake);
	/* After a failure, the first round tries again. */
	return adelie_add_spares(am, with_dormancy ? ARRAY_SIZE(am->set_aside) : 1) > 0;
}

/**
 * adelie_choose() - say which modules adelie_move() moves from now on
 * @modules: a list of settled ones, which has all that were chosen before. Those
 *	     that have a listed period move, if they can.
 * @stacks: calls into them run on pooled stacks
 * @dormancy: those that are not called need not be mapped
 *
 * All share their rounds, and so their flushes. A period is rounded down to a
 * multiple of the shortest.
 */
void adelie_choose(struct list_head *modules, bool stacks, bool dormancy)
{
	unsigned int shortest = UINT_MAX;
	struct adelie_module *am, *next;
	bool any, stale = false;
	unsigned long limit;
	LIST_HEAD(dropped);

	guard(adelie)();
	list_for_each_entry(am, modules, node)
		shortest = min_not_zero(shortest, wanted_period(am));
	any = shortest != UINT_MAX;
	if (any)
		WRITE_ONCE(adelie_round_ms, shortest);

	stacks = stacks && any && adelie_stack_range;
	limit = stacks ? adelie_stack_range : LIMIT_OWN_STACK;
	with_dormancy = dormancy && adelie_can_be_dormant();

	wake_those_that_change(modules, limit);
	if (stacks)
		adelie_want_stacks(true);

	list_for_each_entry(am, modules, node) {
		if (wanted_period(am)) {
			stale |= include(am, limit);
		} else if (am->rounds) {
			WRITE_ONCE(am->rounds, 0);
			list_move(&am->awake_node, &dropped);
			set_limit(am, LIMIT_OWN_STACK);
		}
	}
	if (stale)
		adelie_flush();

	if (!stacks)
		adelie_want_stacks(false);
	adelie_fence();
	adelie_reap();
	if (!stacks)
		adelie_free_spare_stacks();

	if (!list_empty(&dropped))
		adelie_flush_idle_cpus_too();
	list_for_each_entry_safe(am, next, &dropped, awake_node) {
		list_del_init(&am->awake_node);
		adelie_strip_spares(am);
	}

	adelie_reap_in_background(!any);
	if (any)
		adelie_announce_work();
}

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
 * adelie_move() - move the modules that are due to new random addresses
 * @now: the time
 * @period: the time until the next round
 *
 * One that has not been called since its last move becomes dormant instead. The
 * stacks that have been used are replaced too. All the old mappings that no call
 * is in go at once, with one TLB flush.
 *
 * Return: 0, or an error if any of the modules had to stay where it was.
 */
int adelie_move(ktime_t now, ktime_t period)
{
	struct adelie_module *am, *next;
	bool due = false, stale = false;
	LIST_HEAD(dormant);
	int ret = 0;

	guard(adelie)();
	/* While a CPU comes or goes no alias can be removed, and more would only add to them. */
	if (!adelie_mend_fence())
		return 0;

	adelie_adopt_woken(&awake);
	WRITE_ONCE(unsettled, !list_empty(&awake) || adelie_has_leftovers());
	beats++;

	list_for_each_entry_safe(am, next, &awake, awake_node) {
		int result;

		if (beats % am->rounds)
			continue;
		due = true;

		if (is_unused(am)) {
			result = adelie_make_dormant(am, now);
			if (!result) {
				WRITE_ONCE(am->stalled, false);
				list_move(&am->awake_node, &dormant);
				continue;
			}
			stale |= result > 0;
		}
		result = adelie_prepare_generation(am);
		stale |= result > 0;
		WRITE_ONCE(am->stalled, result < 0);
		ret = min(ret, result);
	}
	if (!due && !list_empty(&awake) && !adelie_has_leftovers())
		return 0;

	adelie_totals.rounds++;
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
