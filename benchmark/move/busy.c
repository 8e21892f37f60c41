// SPDX-License-Identifier: GPL-2.0-only
/*
 * busy INSTRUCTIONS PARTS
 *
 * Run a loop of that length, with a call into e1000 before each of its parts.
 * Print how much longer it took, with the moves and TLB flushes that were made
 * meanwhile. This needs QEMU's -icount shift=0, where the time-stamp counter
 * advances by one for each instruction.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#include "call.h"

#define STATS "/sys/kernel/debug/adelie/stats"

typedef unsigned long long u64;

struct totals {
	u64 retired, flushes;
};

static struct totals read_totals(void)
{
	FILE *file = fopen(STATS, "r");
	struct totals totals = {};
	char name[32];
	u64 value;

	/* A vanilla kernel has none. */
	if (!file)
		return totals;
	while (fscanf(file, "%31s %llu", name, &value) == 2) {
		if (!strcmp(name, "retired"))
			totals.retired = value;
		else if (!strcmp(name, "flushes"))
			totals.flushes = value;
	}
	fclose(file);
	return totals;
}

int main(int argc, char **argv)
{
	long long length = argc == 3 ? atoll(argv[1]) : 0, parts = argc == 3 ? atoll(argv[2]) : 0;
	struct totals before, after;
	u64 start, taken;

	if (parts < 1 || length < 2 * parts)
		errx(2, "usage: busy INSTRUCTIONS PARTS");
	length -= length % (2 * parts);

	/* So that the next of each has no page faults */
	call_e1000();
	read_totals();

	before = read_totals();
	start = __rdtsc();
	for (long long i = 0; i < parts; i++) {
		u64 rounds = length / parts / 2;

		call_e1000();
		asm volatile("1: dec %0; jnz 1b" : "+r" (rounds) : : "cc");
	}
	taken = __rdtsc() - start;
	after = read_totals();

	if (taken < (u64)length)
		errx(1, "the clock does not count instructions: %lld took %llu ticks", length, taken);

	printf("extra %llu\nmoves %llu\nflushes %llu\n", taken - length,
	       after.retired - before.retired, after.flushes - before.flushes);
	return 0;
}
