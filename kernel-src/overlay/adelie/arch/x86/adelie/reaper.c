// SPDX-License-Identifier: GPL-2.0-only
/*
 * Removing the aliases and stacks that nothing uses any more, with one TLB flush
 * for all of them. No call can bring that flush about sooner.
 *
 * The mover does this. When there is none, a worker sees to what was left.
 */
#include <linux/mm.h>
#include <linux/workqueue.h>

#include "cpus.h"
#include "generation.h"
#include "reaper.h"
#include "stack.h"
#include "wakeup.h"

#define BACKGROUND_GAP	(HZ / 10)

/* Under adelie_lock */
static bool in_background, needs_fence;

/* Whether there is an alias or a stack that could not be removed yet. This needs no lock. */
bool adelie_has_leftovers(void)
{
	return READ_ONCE(adelie_totals.retired) != READ_ONCE(adelie_totals.freed) ||
	       !llist_empty(&adelie_retired_stacks);
}

/* From here on, what has been retired can go once it is idle. */
void adelie_fence(void)
{
	needs_fence = !adelie_barrier();
	if (!needs_fence)
		adelie_fence_generations();
}

/* If the last barrier was not complete, try another. Returns whether one is now. */
bool adelie_mend_fence(void)
{
	if (needs_fence)
		adelie_fence();
	return !needs_fence;
}

void adelie_reap(void)
{
	bool unmapped;

	lockdep_assert_held(&adelie_lock);

	if (!adelie_has_leftovers())
		return;

	mmap_read_lock(&init_mm);
	unmapped = adelie_unmap_retired_stacks();
	unmapped |= adelie_unmap_idle_generations();
	mmap_read_unlock(&init_mm);

	if (unmapped) {
		adelie_flush();
		adelie_recycle_stacks();
		adelie_recycle_generations();
	}
}

static void background_fn(struct work_struct *work)
{
	guard(adelie)();
	if (!in_background)
		return;

	adelie_mend_fence();
	adelie_reap();
	adelie_free_spare_stacks();
	if (adelie_has_leftovers())
		schedule_delayed_work(to_delayed_work(work), BACKGROUND_GAP);
}

static DECLARE_DELAYED_WORK(background, background_fn);

static int work_was_announced(struct wait_queue_entry *entry, unsigned int mode, int flags,
			      void *key)
{
	schedule_delayed_work(&background, BACKGROUND_GAP);
	return 0;
}

void adelie_reap_in_background(bool on)
{
	static struct wait_queue_entry listener = { .func = work_was_announced };

	if (on && !in_background)
		add_wait_queue(&adelie_no_work, &listener);
	else if (!on && in_background)
		remove_wait_queue(&adelie_no_work, &listener);

	in_background = on;
	if (on)
		schedule_delayed_work(&background, BACKGROUND_GAP);
}
