// SPDX-License-Identifier: GPL-2.0-only
/*
 * costs time|count TRIALS FILE NAME
 *
 * Print the typical cost of each kind of work, in nanoseconds or in instructions.
 * FILE is a module, and NAME is its name.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../clock.h"

#define CALLS		1000
#define NUMBERS		5000

static char module[1 << 20];
static size_t module_size;
static const char *module_name;

static u64 call_kernel(void)
{
	u64 start = now();

	for (int i = 0; i < CALLS; i++)
		syscall(SYS_getppid);
	return (now() - start) / CALLS;
}

static u64 make_process(void)
{
	u64 start = now();
	pid_t child = fork();

	if (!child)
		_exit(0);
	if (child < 0 || waitpid(child, NULL, 0) != child)
		err(1, "making a process");
	return now() - start;
}

/* Unloading is left out: it waits for RCU, and an idle guest's counter leaps ahead. */
static u64 load_module(void)
{
	u64 start = now(), taken;

	if (syscall(SYS_init_module, module, module_size, ""))
		err(1, "loading %s", module_name);
	taken = now() - start;
	if (syscall(SYS_delete_module, module_name, 0))
		err(1, "unloading %s", module_name);
	return taken;
}

static u64 compute(void)
{
	static u64 numbers[NUMBERS];
	u64 start = now();

	srandom(1);
	for (int i = 0; i < NUMBERS; i++)
		numbers[i] = random();
	qsort(numbers, NUMBERS, sizeof(*numbers), compare_costs);
	return now() - start;
}

/*
 * The mean, without the cheapest and the dearest tenth, which has the timer's
 * ticks. Costs come in steps of a cleared page, so a median would jump.
 */
static void report(const char *name, u64 (*work)(void), int trials)
{
	u64 *costs = calloc(trials, sizeof(*costs)), sum = 0;
	int cut = trials / 10;

	if (!costs)
		err(1, "%d trials", trials);
	for (int i = 0; i < trials; i++)
		costs[i] = work();
	qsort(costs, trials, sizeof(*costs), compare_costs);
	for (int i = cut; i < trials - cut; i++)
		sum += costs[i];
	printf("%s %llu\n", name, sum / (trials - 2 * cut));
	free(costs);
}

int main(int argc, char **argv)
{
	int trials = argc == 5 ? atoi(argv[2]) : 0;
	FILE *file;

	if (trials <= 0 || (strcmp(argv[1], "time") && strcmp(argv[1], "count")))
		errx(2, "usage: costs time|count TRIALS FILE NAME");
	choose_clock(argv[1]);
	module_name = argv[4];

	file = fopen(argv[3], "r");
	if (!file)
		err(1, "%s", argv[3]);
	module_size = fread(module, 1, sizeof(module), file);
	if (!feof(file))
		errx(1, "%s is too large", argv[3]);

	report("syscall", call_kernel, trials);
	report("process", make_process, trials);
	report("load", load_module, trials);
	report("compute", compute, trials);
	return 0;
}
