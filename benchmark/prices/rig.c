// SPDX-License-Identifier: GPL-2.0-only
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <err.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rig.h"
#include "trampoline.h"

/* A segment base of zero is a cycle faster, and no kernel has one. */
#define PER_CPU_BASE	64
#define ALIASES		0x100000000000UL
#define RING_STRIDE	(9 * PAGE)

#define LIMITS		(adelie_vault + VAULT_limits / 8)
#define DELTAS		(adelie_vault + VAULT_deltas / 8)
#define PER_CPU(name)	((name) + PER_CPU_BASE / 8)

extern char moving_start[], moving_end[];

/* Each is laid out as trampoline.h has it. There is one stack, and generations 0 and 1. */
volatile u64 adelie_vault[VAULT_owners / 8 + 1] __attribute__((aligned(128)));
volatile u64 adelie_calls[16] __attribute__((aligned(128)));
volatile u64 adelie_pool[16] __attribute__((aligned(128)));
volatile u64 adelie_stacks[16] __attribute__((aligned(128)));
volatile unsigned short way __attribute__((aligned(128)));

static char stack_memory[4 * PAGE] __attribute__((aligned(PAGE)));
static int code_file;
static char *aliases[2];

static void *map(void *at, size_t size, int protection, int flags, int file)
{
	void *memory = mmap(at, size, protection, flags, file, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

void *in_alias(void *home)
{
	return aliases[way] + ((char *)home - moving_start);
}

void barrier(void)
{
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0))
		err(1, "membarrier");
}

/* No generation is ever closed, since the kernel's slow paths are not here. So one stays mapped. */
void move_driver(void)
{
	void *place = (void *)(ALIASES + (u64)random() % (1 << 30) * PAGE);
	int next = !way;
	char *old = aliases[next];

	aliases[next] = map(place, FLUSHING_PAGES * PAGE, PROT_READ | PROT_EXEC,
			    MAP_SHARED | MAP_POPULATE, code_file);
	DELTAS[next] = aliases[next] - moving_start;
	barrier();
	while (PER_CPU(adelie_calls)[next] % CALL_USES)
		_mm_pause();
	way = next;
	if (old)
		munmap(old, FLUSHING_PAGES * PAGE);
}

void switch_stacks(bool on)
{
	LIMITS[0] = LIMITS[1] = on ? -1ULL : 1;
}

void start_rig(void)
{
	code_file = memfd_create("driver", 0);
	if (write(code_file, moving_start, moving_end - moving_start) < 0 ||
	    fallocate(code_file, 0, 0, FLUSHING_PAGES * PAGE) ||
	    syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) ||
	    syscall(SYS_arch_prctl, ARCH_SET_GS, PER_CPU_BASE))
		err(1, "setting the driver up");

	adelie_vault[VAULT_stacks / 8] = (u64)stack_memory + sizeof(stack_memory);
	*PER_CPU(adelie_pool) = -STACK_HANDLES;
	switch_stacks(false);
	move_driver();
	move_driver();
}

/* The first and the last, which are the least likely to be threads of one core */
void pin_to_core(int nth)
{
	static int cores[2] = { -1, -1 };
	cpu_set_t set;

	if (cores[0] < 0 && !sched_getaffinity(0, sizeof(set), &set)) {
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
			if (CPU_ISSET(cpu, &set))
				cores[cores[0] >= 0] = cpu;
		}
	}
	if (cores[1] < 0)
		errx(1, "a shootdown takes two cores, and there is one");
	CPU_ZERO(&set);
	CPU_SET(cores[nth], &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "choosing a core");
}

void ordinary_work(void)
{
	u64 values[] = { 7, 3, 9, 1, 8, 2 };
	char text[64];

	snprintf(text, sizeof(text), "%d GET /%s HTTP/1.%d %x", 8192, "index.html", 1, 0xad311e);
	values[0] = strtoul(text, NULL, 10) + strlen(strchr(text, '/'));
	qsort(values, 6, sizeof(*values), compare_costs);
}

void **make_ring(int pages, void **each[])
{
	char *memory = map(NULL, (size_t)pages * RING_STRIDE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1);

	madvise(memory, (size_t)pages * RING_STRIDE, MADV_NOHUGEPAGE);
	for (int i = 0; i < pages; i++) {
		int other = random() % (i + 1);

		each[i] = each[other];
		each[other] = (void **)(memory + (size_t)i * RING_STRIDE + i % 64 * 64);
	}
	for (int i = 0; i < pages; i++)
		*each[i] = each[(i + 1) % pages];
	return each[0];
}

u64 percentile(u64 *values, int count, int percent)
{
	qsort(values, count, sizeof(*values), compare_costs);
	return values[(count - 1) * percent / 100];
}
