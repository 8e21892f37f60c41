// SPDX-License-Identifier: GPL-2.0-only
/* How a call tells the mover, or the reaper, that there is something to do again. */
#include <linux/irq_work.h>
#include <linux/percpu.h>
#include <linux/smp.h>
#include <linux/suspend.h>

#include "wakeup.h"

DECLARE_WAIT_QUEUE_HEAD(adelie_no_work);

static void wake_fn(struct irq_work *work)
{
	wake_up_all(&adelie_no_work);
}

/*
 * A call can be made in an NMI, or under the locks that a wake-up takes. A CPU
 * that goes offline may leave its work pending, so each has its own.
 */
static DEFINE_PER_CPU(struct irq_work, wake_work) = IRQ_WORK_INIT(wake_fn);

void adelie_announce_work(void)
{
	guard(preempt)();
	if (wq_has_sleeper(&adelie_no_work))
		irq_work_queue(this_cpu_ptr(&wake_work));
}

static void raise_again(void *unused)
{
	arch_irq_work_raise();
}

/*
 * A module's last call before a suspend can queue work, whose interrupt is then
 * lost with the APIC's state. Nothing raises another for a list that is not empty.
 */
static int power_changed(struct notifier_block *nb, unsigned long event, void *unused)
{
	if (event == PM_POST_SUSPEND || event == PM_POST_HIBERNATION)
		on_each_cpu(raise_again, NULL, true);
	return NOTIFY_DONE;
}

static int __init watch_suspends(void)
{
	pm_notifier(power_changed, 0);
	return 0;
}
core_initcall(watch_suspends);
