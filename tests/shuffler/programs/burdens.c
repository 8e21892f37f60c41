// SPDX-License-Identifier: GPL-2.0-only
/* What makes it hard to keep shuffling. The first argument chooses. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "layouts.h"

#define IS(what) (!strcmp(argv[1], what))

static volatile int never;

static void *spin(void *unused)
{
	while (!never)
		;
	return NULL;
}

/* Every thread so far gets the same one CPU, and all but this one the niceness. */
static void crowd(int threads, int niceness)
{
	DIR *tasks = opendir("/proc/self/task");
	cpu_set_t one = {};
	pthread_t thread;

	CPU_SET(sched_getcpu(), &one);
	for (struct dirent *task; (task = readdir(tasks));) {
		int id = atoi(task->d_name);

		sched_setaffinity(id, sizeof(one), &one);
		if (id && id != getpid() && niceness)
			setpriority(PRIO_PROCESS, id, niceness);
	}
	while (threads--)
		pthread_create(&thread, NULL, spin, NULL);
}

/* Standard error has to be a file that can be read. */
static void wait_until_late(int seconds)
{
	char errors[1024] = "";

	for (int i = 0; i < 50 * seconds && !strstr(errors, "is late"); i++) {
		usleep(20000);
		if (pread(2, errors, sizeof(errors) - 1, 0) < 0)
			exit(1);
	}
}

static long descend(long depth);

__attribute__((noipa)) static long pass_on(long depth)
{
	return descend(depth - 1) * 5 ^ depth;
}

__attribute__((noipa)) static long descend(long depth)
{
	unsigned long sum = 1;

	if (depth)
		return (pass_on(depth) * 3 ^ depth) & 0xffffffff;
	for (long i = 0; i < 100000000; i++)
		sum = sum * 31 + i;
	await_layouts(2);
	return sum >> 40;
}

static void *go_deep(void *depth)
{
	printf("%ld\n", descend((long)depth));
	return NULL;
}

static void on_large_stack(long depth)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 20);
	pthread_create(&thread, &attributes, go_deep, (void *)depth);
	pthread_join(thread, NULL);
}

static void filter(int call, unsigned int answer)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		/* The long way round, for whoever interprets this */
		BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 2),
		BPF_STMT(BPF_ST, 3),
		BPF_STMT(BPF_LD | BPF_IMM, 4 * call + 1),
		BPF_STMT(BPF_LDX | BPF_MEM, 3),
		BPF_STMT(BPF_ALU | BPF_SUB | BPF_X, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, answer),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 9, rules }))
		exit(1);
}

/* Wait for ten layouts, and print how many executable mappings there are then. */
static void watch_layouts(void)
{
	unsigned long start, sum, last = 0;
	int layouts = 0, mappings;
	char rights[5];

	for (int i = 0; i < 5000 && layouts < 10; i++, last = sum) {
		FILE *maps = fopen("/proc/self/maps", "r");

		for (sum = mappings = 0; fscanf(maps, "%lx-%*x %4s%*[^\n]", &start, rights) == 2;) {
			mappings += rights[2] == 'x';
			sum += rights[2] == 'x' ? start : 0;
		}
		fclose(maps);
		layouts += sum != last;
		for (volatile int turn = 0; turn < 1000000; turn++)
			;
	}
	printf("%d %d\n", layouts, mappings);
}

int main(int argc, char **argv)
{
	if (IS("busy"))
		crowd(32, 0), wait_until_late(2);
	if (IS("starve"))
		crowd(4, 19), wait_until_late(120);
	if (IS("deep"))
		on_large_stack(atol(argv[2]));
	if (IS("filter"))
		filter(atoi(argv[2]), strtoul(argv[3], NULL, 0)), watch_layouts();
	return 0;
}
