// SPDX-License-Identifier: GPL-2.0-only
/*
 * The three kinds of bug that Split Kernel stops. Unless told to run away, none
 * of them does harm when it is not stopped.
 */
#include <linux/pgtable.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <asm/split.h>

#include "probe.h"

#define SECRET	0x5a
#define SMALL	48
#define LARGE	600
#define REACHED	77

static noinline void leave_secret(void)
{
	u8 secret[LARGE + 200];

	memset(secret, SECRET, sizeof(secret));
	barrier_data(secret);
}

static __always_inline long count_secret(const u8 *bytes, size_t size)
{
	long found = 0;

	asm volatile("" : "+r" (bytes) :: "memory");
	while (size--)
		found += bytes[size] == SECRET;
	return found;
}

/* The rewriter clears a small, a large and a variable frame in different ways. */
static noinline long read_small(void)
{
	u8 unset[SMALL];

	return count_secret(unset, sizeof(unset));
}

static noinline long read_large(void)
{
	u8 unset[LARGE];

	return count_secret(unset, sizeof(unset));
}

noinline long probe_allocate(unsigned long bytes)
{
	return count_secret(__builtin_alloca(bytes), bytes);
}

long probe_leak(unsigned long kind)
{
	long found;

	/* An interrupt leaves its own frame there, whose bytes could be anything. */
	local_irq_disable();
	leave_secret();
	found = kind == 0 ? read_small() : kind == 1 ? read_large() : probe_allocate(LARGE);
	local_irq_enable();
	return found;
}

/* Until only @leave bytes of the stack are left, or for ever if that is 0. */
noinline long probe_recurse(unsigned long leave)
{
	long depth;

	if (leave && current_stack_pointer % THREAD_SIZE < leave)
		return 0;
	depth = probe_recurse(leave);
	OPTIMIZER_HIDE_VAR(depth);
	return depth + 1;
}

long probe_recurse_masked(unsigned long leave)
{
	guard(irq)();
	return probe_recurse(leave);
}

/* Code that is the start of no C function, as the middle of one would be */
long stray_code(void);
asm(".pushsection .text\n"
	".skip 16, 0x90\n"
	".type stray_code, @function\n"
	"stray_code: movl $" __stringify(REACHED) ", %eax\n"
	ASM_RET
	".size stray_code, . - stray_code\n"
	".popsection");

static long proper_function(void)
{
	return REACHED;
}

/* Data that starts as the padding of a hardened function does */
static const struct {
	u8 opcode[3] __nonstring;
	u32 marker;
	u8 rest[25];
} __packed forgery = { SPLIT_HEADER_OPCODE, SPLIT_MARKER };

long probe_call(unsigned long kind)
{
	void *(*copy)(void *to, const void *from, size_t size) = memcpy;
	long (*pointer)(void), result = REACHED, copied;
	const void *forged = &forgery;

	switch (kind) {
	case 0:
		pointer = proper_function;
		break;
	case 1:		/* Assembly that is declared as called through a pointer */
		OPTIMIZER_HIDE_VAR(copy);
		copy(&copied, &result, sizeof(copied));
		return copied;
	case 2:
		pointer = stray_code;
		break;
	case 3:
		pointer = (void *)strlen + 1;
		break;
	case 4:
		pointer = (void *)0x400000;
		break;
	case 5:		/* Not mapped */
		pointer = (void *)MODULES_END - PAGE_SIZE;
		break;
	default:
		OPTIMIZER_HIDE_VAR(forged);
		pointer = kmemdup(forged, sizeof(forgery), GFP_KERNEL) + 16;
		break;
	}
	OPTIMIZER_HIDE_VAR(pointer);
	return pointer();
}
