// SPDX-License-Identifier: GPL-2.0-only
/*
 * loop time MILLISECONDS [WASTE]	call the null ioctl for that long
 * loop count CALLS [WASTE]		count the instructions of that many calls
 *
 * WASTE plants a slowdown: that percentage of the calls is made for nothing.
 *
 * Counting needs QEMU's -icount shift=0, where the time-stamp counter advances
 * by one for each instruction.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <x86intrin.h>

#include "../clock.h"
#include "driver/null_ioctl.h"

#define DEVICE			"/dev/" NULL_IOCTL_NAME
#define CALLS_PER_CLOCK_READ	2000
#define TRIALS			50

static int device, waste;

static void __attribute__((noipa)) call(u64 times)
{
	times = times * 100 / (100 - waste);
	while (times--)
		if (ioctl(device, NULL_IOCTL_NOP, 0))
			err(1, "ioctl on " DEVICE);
}

/* Exactly two instructions a round. */
static void __attribute__((noipa)) spin(u64 rounds)
{
	asm volatile("1: dec %0; jnz 1b" : "+r" (rounds) : : "cc");
}

static void time_calls(u64 milliseconds)
{
	u64 start = now_ns(), calls = 0, elapsed;

	do {
		call(CALLS_PER_CLOCK_READ);
		calls += CALLS_PER_CLOCK_READ;
		elapsed = now_ns() - start;
	} while (elapsed < milliseconds * 1000000);

	printf("calls %llu\nelapsed_ns %llu\n", calls, elapsed);
}

/*
 * An interrupt can only add instructions, so the shortest trial is one that no
 * timer tick fell into, provided that a trial is well below a tick's length.
 */
static u64 __attribute__((noipa)) shortest(void (*work)(u64), u64 amount)
{
	u64 best = -1ULL;

	for (int trial = 0; trial < TRIALS; trial++) {
		u64 start = __rdtsc(), taken;

		work(amount);
		taken = __rdtsc() - start;
		if (taken < best)
			best = taken;
	}
	return best;
}

/* The difference leaves out what starting and timing a trial cost. */
static u64 instructions(void (*work)(u64), u64 amount)
{
	return shortest(work, 2 * amount) - shortest(work, amount);
}

static void count_calls(u64 calls)
{
	const u64 rounds = 50000;
	u64 counted = instructions(spin, rounds);

	if (counted != 2 * rounds)
		errx(1, "the clock does not count instructions: %llu took %lld ticks",
		     2 * rounds, (long long)counted);

	printf("calls %llu\ninstructions %llu\n", calls, instructions(call, calls));
}

int main(int argc, char **argv)
{
	long long amount = argc > 2 ? atoll(argv[2]) : 0;

	waste = argc > 3 ? atoi(argv[3]) : 0;
	if (amount <= 0 || waste < 0 || waste > 99 ||
	    (strcmp(argv[1], "time") && strcmp(argv[1], "count")))
		errx(2, "usage: loop time MILLISECONDS [WASTE] | loop count CALLS [WASTE]");

	device = open(DEVICE, O_RDONLY);
	if (device < 0)
		err(1, DEVICE);

	if (!strcmp(argv[1], "time"))
		time_calls(amount);
	else
		count_calls(amount);
	return 0;
}
