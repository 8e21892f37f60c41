/* SPDX-License-Identifier: GPL-2.0-only */
/* Enough of a kernel, in user space, for the kernel's own trampoline to run. */
#ifndef RIG_H
#define RIG_H

#include <stdbool.h>

#include "../clock.h"

/* More than the 33 that Linux would flush one by one */
#define FLUSHING_PAGES	64
#define PAGE		4096

extern char wrapper[], plain_function[], moving_function[], branches[];

void call_driver(long kernel_calls, void *function);
void other_code(void);
void some_other_code(void);

/* For the thread that calls */
void start_rig(void);
void switch_stacks(bool on);
/* Map the driver elsewhere, wait for its calls to leave, unmap it and flush every TLB. */
void barrier(void);
void move_driver(void);
/* Where a place in the driver is now */
void *in_alias(void *home);

void pin_to_core(int nth);

/* About 2,000 instructions of the C library's: formatting, parsing and sorting */
void ordinary_work(void);

/* A ring of pointers through that many scattered pages, in no order */
void **make_ring(int pages, void **each[]);

static inline u64 ticks(void)
{
	u64 now;

	_mm_lfence();
	now = __rdtsc();
	_mm_lfence();
	return now;
}

/* Of the values, which this sorts */
u64 percentile(u64 *values, int count, int percent);

#endif
