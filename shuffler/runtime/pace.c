// SPDX-License-Identifier: GPL-2.0-only
/* Keep to the period when there are more busy threads than CPUs, and say so if that fails. */
#include <linux/futex.h>
#include <linux/time.h>

#include "runtime.h"

/* A thread that takes this long to answer has had to wait for a CPU. */
#define CROWDED_NS	MILLISECOND
#define MAX_WAIT_NS	(50 * MILLISECOND)
#define WATCH_NS	100000
/* Shuffles are late if they are a fifth further apart than this, or than a longer period. */
#define TIMELY_NS	(50 * MILLISECOND)
#define OVERDUE_NS	(600 * MILLISECOND)

static u32 round, watched;
static u64 last_shuffle, overdue;
static bool reported;

void reset_pace(void)
{
	end_giving_way();
	last_shuffle = read_clock(CLOCK_MONOTONIC);
}

static bool had_to_wait(const struct thread *thread)
{
	u64 answered = thread->walk_ns ? thread->walked_at : read_clock(CLOCK_MONOTONIC);

	return answered - thread->asked_at > CROWDED_NS;
}

/*
 * Whoever wakes a crowd is put behind it, which must not happen to the shuffling thread.
 * So the first that waits watches for the round's end, and wakes the others.
 */
static void wait_for_round(u32 current)
{
	u64 since = read_clock(CLOCK_MONOTONIC);

	if (__atomic_exchange_n(&watched, current + 1, __ATOMIC_SEQ_CST) == current + 1) {
		waited(sys(futex, &round, FUTEX_WAIT_PRIVATE, current,
			   &(struct timespec){ .tv_nsec = MAX_WAIT_NS }));
		return;
	}
	while (__atomic_load_n(&round, __ATOMIC_SEQ_CST) == current &&
	       read_clock(CLOCK_MONOTONIC) - since < MAX_WAIT_NS)
		nap(WATCH_NS);
	must(futex, &round, FUTEX_WAKE_PRIVATE, MAX_THREADS);
}

/*
 * The thread has answered, and has every signal blocked. In a crowd, the shuffle would last
 * until each thread had used up its turn. So this one leaves its CPU to those still to move.
 */
void give_way(struct thread *thread)
{
	u32 current = __atomic_load_n(&round, __ATOMIC_SEQ_CST);
	bool crowded = __atomic_load_n(&watched, __ATOMIC_RELAXED) == current + 1 || had_to_wait(thread);
	bool waits = crowded && thread->generation == newest && another_is_asked(thread);

	__atomic_fetch_and(&thread->state, ~ASKED, __ATOMIC_RELEASE);
	if (waits)
		wait_for_round(current);
}

void end_giving_way(void)
{
	__atomic_fetch_add(&round, 1, __ATOMIC_SEQ_CST);
}

/* As a shuffle ends. One that is late says little, since the whole process may have been stopped. */
void check_pace(void)
{
	u64 now = read_clock(CLOCK_MONOTONIC), gap = now - last_shuffle;
	u64 limit = (settings.period_ns > TIMELY_NS ? settings.period_ns : TIMELY_NS) / 5 * 6;

	last_shuffle = now;
	overdue += gap < limit + OVERDUE_NS / 3 ? gap : limit + OVERDUE_NS / 3;
	overdue -= overdue < limit ? overdue : limit;
	if (overdue > OVERDUE_NS && !reported) {
		say("shuffling is late: a layout has stayed for %d ms, and the period is %d. It needs more CPU time.",
		    gap / MILLISECOND, settings.period_ns / MILLISECOND);
		reported = true;
	}
}
