// SPDX-License-Identifier: GPL-2.0-only
/*
 * The reaper removes the aliases and stacks that nothing uses any more, with
 * one TLB flush for all of them.
 *
 * It runs at the end of each round of moves. Calls can ask for it, and any user
 * can make calls, so it has just one more turn: half a period later, or at the
 * first request after that. No request waits longer than half a period.
 */
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/sched.h>

#include "core.h"
#include "generation.h"
#include "mapper.h"
#include "reaper.h"
#include "stack.h"
#include "wakeup.h"

/* Between turns, while nothing moves */
#define IDLE_GAP	(100 * NSEC_PER_MSEC)

/* Under adelie_lock: the period or 0, the end of the last round, and whether its turn is gone */
static ktime_t period, last_round;
static bool turn_taken;

/* Its thread reads this without the lock. */
static ktime_t next_turn;

void adelie_reap(void)
{
	lockdep_assert_held(&adelie_lock);

	adelie_accept_requests();

	/* First, because nothing may be mapped between an unmapping and its flush */
	adelie_balance_pools();

	/* A task can be dying on a stack for ever, after an oops. */
	if (!adelie_unmap_retired_stacks())
		adelie_wake_reaper();
	adelie_unmap_idle_generations();
	adelie_flush();
	adelie_recycle_stacks();
}

static void plan_turn(void)
{
	if (!period)
		WRITE_ONCE(next_turn, ktime_get() + IDLE_GAP);
	else
		WRITE_ONCE(next_turn, turn_taken ? KTIME_MAX : last_round + period / 2);
}

/* End a round of moves. If it has @flushed more than others do, that was the next turn's. */
void adelie_end_round(bool flushed)
{
	last_round = ktime_get();
	turn_taken = flushed;
	plan_turn();
	adelie_reap();
}

/**
 * adelie_set_period() - say how often adelie_move() will be called
 * @new: the time between rounds, or 0 when they end
 */
void adelie_set_period(ktime_t new)
{
	guard(adelie)();
	if (!period)
		last_round = ktime_get();
	period = new;
	turn_taken = false;
	plan_turn();
	wake_up_process(adelie_reaper);
}
EXPORT_SYMBOL_GPL(adelie_set_period);

/* Zero if nobody has set one */
ktime_t adelie_period(void)
{
	return period;
}

static void take_turn(void)
{
	guard(adelie)();

	/* A round may have come first. */
	if (!adelie_reaper_is_wanted() || ktime_get() < next_turn)
		return;
	turn_taken = true;
	plan_turn();
	adelie_reap();
}

static int reaper_fn(void *unused)
{
	while (!kthread_should_stop()) {
		ktime_t due;

		set_current_state(TASK_IDLE);
		due = adelie_reaper_is_wanted() ? READ_ONCE(next_turn) : KTIME_MAX;
		if (!schedule_hrtimeout(due == KTIME_MAX ? NULL : &due, HRTIMER_MODE_ABS))
			take_turn();
	}
	return 0;
}

/* A user who keeps every CPU busy must not be able to delay it. */
static int __init adelie_reaper_init(void)
{
	adelie_reaper = kthread_run(reaper_fn, NULL, "adelie_reaper");
	if (IS_ERR(adelie_reaper))
		panic("adelie: cannot start the reaper\n");
	sched_set_fifo_low(adelie_reaper);
	return 0;
}
core_initcall(adelie_reaper_init);
