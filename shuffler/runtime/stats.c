// SPDX-License-Identifier: GPL-2.0-only
/* What --stats prints. Without it, no clock is read. */
#include <linux/time.h>

#include "runtime.h"

static struct {
	u64 started, shuffles, paused_ns;
	bool printed;
	u64 phase_ns[PHASES], charged_ns;	/* by the shuffling thread's CPU clock */
} stats;

u64 stats_clock(void)
{
	return settings.stats ? read_clock(CLOCK_MONOTONIC) : 0;
}

void reset_stats(void)
{
	memset(&stats, 0, sizeof(stats));
	stats.started = stats_clock();
}

/* A new shuffling thread's clock starts at zero. */
void restart_charging(void)
{
	stats.charged_ns = 0;
}

/* For the CPU time since the last charge */
void charge(enum phase phase)
{
	u64 now = settings.stats ? read_clock(CLOCK_THREAD_CPUTIME_ID) : 0;

	stats.phase_ns[phase] += now - stats.charged_ns;
	stats.charged_ns = now;
	stats.shuffles += phase == PHASE_ERASE;
}

void count_pause(u64 since)
{
	__atomic_fetch_add(&stats.paused_ns, stats_clock() - since, __ATOMIC_RELAXED);
}

void print_stats(void)
{
	u64 us[PHASES], total = 0;

	if (!settings.stats || __atomic_exchange_n(&stats.printed, true, __ATOMIC_RELAXED))
		return;
	for (int i = 0; i < PHASES; i++)
		total += us[i] = stats.phase_ns[i] / 1000;
	say("pid=%d units=%d code_bytes=%d shuffles=%d elapsed_us=%d paused_us=%d cpu_us=%d layout_us=%d code_us=%d tables_us=%d stacks_us=%d erase_us=%d",
	    sys(getpid, 0), (u64)unit_count, code_bytes, stats.shuffles,
	    (stats_clock() - stats.started) / 1000, stats.paused_ns / 1000, total, us[PHASE_LAYOUT],
	    us[PHASE_CODE], us[PHASE_TABLES], us[PHASE_STACKS], us[PHASE_ERASE]);
}
