// SPDX-License-Identifier: GPL-2.0-only
/*
 * The reaper removes the aliases and stacks that nothing uses any more, with
 * one TLB flush for all of them.
 *
 * It runs at the end of each round of moves. Calls can ask for it, and any user
 * can make calls, so it has just one more turn: half a period later, or at the
 * first request after that. No request waits longer than half a period.
 */
#include <linux/irq_work.h>
#include <linux/kthread.h>
#include <linux/sched.h>

#include "generation.h"
#include "mapper.h"
#include "reaper.h"
#include "stack.h"

/* Between turns, while nothing moves */
#define IDLE_GAP	(100 * NSEC_PER_MSEC)

DEFINE_RT_MUTEX(adelie_lock);
struct adelie_stats adelie_totals;

/* Under adelie_lock: the period or 0, the end of the last round, and whether its turn is gone */
static ktime_t period, last_round;
static bool turn_taken;

/* Its thread reads these without the lock. */
static ktime_t next_turn;
static int wanted;
static struct task_struct *reaper;

void adelie_reap(void)
{
	lockdep_assert_held(&adelie_lock);

	/* Whatever a request was for, either this run sees it or the flag is set again. */
	xchg(&wanted, 0);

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
	wake_up_process(reaper);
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
	if (!READ_ONCE(wanted) || ktime_get() < next_turn)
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
		due = READ_ONCE(wanted) ? READ_ONCE(next_turn) : KTIME_MAX;
		if (!schedule_hrtimeout(due == KTIME_MAX ? NULL : &due, HRTIMER_MODE_ABS))
			take_turn();
	}
	return 0;
}

static void reaper_irq_fn(struct irq_work *work)
{
	wake_up_process(reaper);
}

static DEFINE_IRQ_WORK(reaper_irq, reaper_irq_fn);

/* A call can end in an NMI, or under the locks that a wake-up takes. */
void adelie_wake_reaper(void)
{
	if (!xchg(&wanted, 1))
		irq_work_queue(&reaper_irq);
}

/* A user who keeps every CPU busy must not be able to delay it. */
static int __init adelie_reaper_init(void)
{
	reaper = kthread_run(reaper_fn, NULL, "adelie_reaper");
	if (IS_ERR(reaper))
		panic("adelie: cannot start the reaper\n");
	sched_set_fifo_low(reaper);
	return 0;
}
core_initcall(adelie_reaper_init);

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
