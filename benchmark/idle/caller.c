// SPDX-License-Identifier: GPL-2.0-only
/*
 * caller MILLISECONDS
 *
 * Keep calling e1000 on CPU 0 for that long. Print the interrupts that CPU 1
 * took meanwhile, after a start in which the machine settles.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "../clock.h"
#include "../move/call.h"

#define SETTLE_MS	300

static u64 interrupts_on_cpu_1(void)
{
	FILE *file = fopen("/proc/interrupts", "r");
	char line[4096];
	u64 sum = 0, count;

	if (!file)
		err(1, "/proc/interrupts");
	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line, " %*[^:]: %*u %llu", &count) == 1)
			sum += count;
	}
	fclose(file);
	return sum;
}

static void call_for(long long milliseconds)
{
	for (u64 end = now_ns() + milliseconds * NSEC_PER_MSEC; now_ns() < end;)
		call_e1000();
}

int main(int argc, char **argv)
{
	long long milliseconds = argc == 2 ? atoll(argv[1]) : 0;
	cpu_set_t first;
	u64 before;

	if (milliseconds <= 0)
		errx(2, "usage: caller MILLISECONDS");
	CPU_ZERO(&first);
	CPU_SET(0, &first);
	if (sched_setaffinity(0, sizeof(first), &first))
		err(1, "sched_setaffinity");

	call_for(SETTLE_MS);
	before = interrupts_on_cpu_1();
	call_for(milliseconds);
	printf("interrupts %llu\n", interrupts_on_cpu_1() - before);
	return 0;
}
