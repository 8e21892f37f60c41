// SPDX-License-Identifier: GPL-2.0-only
/*
 * busy INSTRUCTIONS
 *
 * Run a loop of that length, and print how much longer it took, with the moves
 * and TLB flushes that were made meanwhile. This needs QEMU's -icount shift=0,
 * where the time-stamp counter advances by one for each instruction.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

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

	if (!file)
		err(1, STATS);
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
	long long length = argc == 2 ? atoll(argv[1]) : 0;
	u64 rounds = length / 2, start, taken;
	struct totals before, after;

	if (length < 2)
		errx(2, "usage: busy INSTRUCTIONS");

	read_totals(); /* So that the next reading has no page faults */
	before = read_totals();
	start = __rdtsc();
	asm volatile("1: dec %0; jnz 1b" : "+r" (rounds) : : "cc");
	taken = __rdtsc() - start;
	after = read_totals();

	if (taken < length - 1ULL)
		errx(1, "the clock does not count instructions: %lld took %llu ticks", length, taken);

	printf("extra %llu\nmoves %llu\nflushes %llu\n", taken - length / 2 * 2,
	       after.retired - before.retired, after.flushes - before.flushes);
	return 0;
}
