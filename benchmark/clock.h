/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef CLOCK_H
#define CLOCK_H

#include <string.h>
#include <time.h>
#include <x86intrin.h>

#define NSEC_PER_MSEC	1000000ULL
#define NSEC_PER_SEC	1000000000ULL

typedef unsigned long long u64;

static inline u64 read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

static inline u64 now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

static int counting;

/*
 * "time" for nanoseconds, or "count" for instructions. Counting needs QEMU's
 * -icount shift=0, where the time-stamp counter advances by one for each.
 */
static inline void choose_clock(const char *name)
{
	counting = !strcmp(name, "count");
}

static inline u64 now(void)
{
	return counting ? __rdtsc() : now_ns();
}

/* For qsort */
static inline int compare_costs(const void *a, const void *b)
{
	return (*(u64 *)a > *(u64 *)b) - (*(u64 *)a < *(u64 *)b);
}

#endif
