// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests for the reaper. They are apart from it, because they come from the
 * generations and the stacks that it removes.
 */
#include <linux/atomic.h>
#include <linux/irq_work.h>
#include <linux/sched.h>

#include "wakeup.h"

struct task_struct *adelie_reaper;

/* The reaper's thread reads this without the lock. */
static int wanted;

static void reaper_irq_fn(struct irq_work *work)
{
	wake_up_process(adelie_reaper);
}

static DEFINE_IRQ_WORK(reaper_irq, reaper_irq_fn);

/* A call can end in an NMI, or under the locks that a wake-up takes. */
void adelie_wake_reaper(void)
{
	if (!xchg(&wanted, 1))
		irq_work_queue(&reaper_irq);
}

bool adelie_reaper_is_wanted(void)
{
	return READ_ONCE(wanted);
}

/* Whatever a request was for, either the run that follows sees it or the flag is set again. */
void adelie_accept_requests(void)
{
	xchg(&wanted, 0);
}
