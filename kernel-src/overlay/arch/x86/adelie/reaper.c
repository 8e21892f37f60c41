// SPDX-License-Identifier: GPL-2.0-only
/*
 * The reaper removes the aliases and stacks that nothing uses any more, with
 * one TLB flush for all of them. It runs at the end of each round of moves, and
 * as a work item when a call asks for it.
 */
#include <linux/irq_work.h>
#include <linux/workqueue.h>

#include "generation.h"
#include "mapper.h"
#include "reaper.h"
#include "stack.h"

/* For a stack that a dying task is on. That may be for ever, after an oops. */
#define RETRY_DELAY	(HZ / 10)

DEFINE_RT_MUTEX(adelie_lock);
struct adelie_stats adelie_totals;

static void reaper_fn(struct work_struct *work)
{
	guard(adelie)();
	adelie_reap();
}

static DECLARE_DELAYED_WORK(reaper, reaper_fn);

void adelie_reap(void)
{
	lockdep_assert_held(&adelie_lock);

	/* First, because nothing may be mapped between an unmapping and its flush */
	adelie_balance_pools();

	if (!adelie_unmap_retired_stacks())
		queue_delayed_work(system_highpri_wq, &reaper, RETRY_DELAY);
	adelie_unmap_idle_generations();
	adelie_flush();
	adelie_recycle_stacks();
}

static void reaper_irq_fn(struct irq_work *work)
{
	mod_delayed_work(system_highpri_wq, &reaper, 0);
}

static DEFINE_IRQ_WORK(reaper_irq, reaper_irq_fn);

/* A call can end in an NMI, or under the locks that queueing work takes. */
void adelie_wake_reaper(void)
{
	irq_work_queue(&reaper_irq);
}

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
