// SPDX-License-Identifier: GPL-2.0-only
/* The kernel thread that says when there is a round of moves. */
#define pr_fmt(fmt) "randmod: " fmt

#include <linux/adelie.h>
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/random.h>
#include <linux/sched.h>

#include "cpus.h"
#include "move.h"
#include "mover.h"
#include "reaper.h"

/* A period has so many steps. Each round is up to U8_MAX of them early, by chance. */
#define STEPS	2048

static struct task_struct *mover;

static ktime_t period(void)
{
	return ms_to_ktime(READ_ONCE(adelie_round_ms));
}

/*
 * Sleep until so many @steps after @beat, and at least until @earliest. A new
 * period applies at once. Returns that time, or 0 if the thread is to stop.
 */
static ktime_t sleep_until(struct hrtimer_sleeper *alarm, ktime_t beat, unsigned int steps,
			   ktime_t earliest)
{
	ktime_t end;

	do {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop()) {
			__set_current_state(TASK_RUNNING);
			return 0;
		}
		end = max_t(ktime_t, beat + (u64)period() * steps / STEPS, earliest);

		alarm->task = current;
		hrtimer_set_expires(&alarm->timer, end);
		hrtimer_sleeper_start_expires(alarm, HRTIMER_MODE_ABS);
		schedule();
		if (READ_ONCE(alarm->task))
			hrtimer_cancel(&alarm->timer);
	} while (READ_ONCE(alarm->task));

	return end;
}

/* Its timer would wake a CPU that has nothing else to do. It stays within its affinity. */
static void follow_calls(void)
{
	static struct cpumask allowed;
	int cpu = adelie_better_cpu(&current->cpus_mask);

	if (cpu < 0)
		return;
	cpumask_copy(&allowed, &current->cpus_mask);
	set_cpus_allowed_ptr(current, cpumask_of(cpu));
	if (cpumask_equal(&current->cpus_mask, cpumask_of(cpu)))
		set_cpus_allowed_ptr(current, &allowed);
}

/*
 * The thread outranks every ordinary task. So it never catches up on lost rounds,
 * and rests for at least half as long as the last one took. What a call held up
 * during a round gets one more turn, half-way to the next.
 */
static int mover_fn(void *unused)
{
	ktime_t beat = ktime_get(), rested = beat, start, end;
	struct hrtimer_sleeper alarm;

	hrtimer_init_sleeper_on_stack(&alarm, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);

	for (u8 early, was_early = 0; ; was_early = early) {
		if (adelie_wait_for_work()) {
			beat = ktime_get();
			was_early = 0;
		}
		if (adelie_has_leftovers() && rested < beat + period() / 2 &&
		    sleep_until(&alarm, beat, STEPS / 2, 0))
			adelie_tidy(period());

		early = get_random_u8();
		beat = sleep_until(&alarm, beat, STEPS + was_early - early, rested);
		if (!beat)
			break;

		start = ktime_get();
		if (adelie_move(start, period()))
			pr_warn_ratelimited("out of memory or addresses: modules skipped a move\n");
		end = ktime_get();
		rested = end + (end - start) / 2;
		follow_calls();
	}

	/* Its callback may not have returned yet. */
	hrtimer_cancel(&alarm.timer);
	destroy_hrtimer_on_stack(&alarm.timer);
	return 0;
}

int adelie_start_mover(void)
{
	struct task_struct *task = mover ?: kthread_create(mover_fn, NULL, "randmod");

	if (IS_ERR(task))
		return PTR_ERR(task);
	/* A user who keeps every CPU busy must not be able to delay a move. */
	if (!mover)
		sched_set_fifo_low(task);
	mover = task;
	return 0;
}

/* After it was started, and when the time between rounds has changed */
void adelie_nudge_mover(void)
{
	if (mover)
		wake_up_process(mover);
}

void adelie_stop_mover(void)
{
	if (mover)
		kthread_stop(mover);
	mover = NULL;
}
