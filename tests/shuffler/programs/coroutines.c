// SPDX-License-Identifier: GPL-2.0-only
/* Each way to switch stacks. Every stack waits out several shuffles with frames on it. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "layouts.h"

#define STACK_BYTES (256 << 10)
#define ROUNDS 4

static ucontext_t home, away;
static sigjmp_buf home_place, away_place;
static void *home_sp, *away_sp;
static void (*yield)(void), (*resume)(void);

/* As Ruby, Boost and others write it: with no unwind data, and a return on the new stack */
void transfer(void **from, void **to);
__asm__(".text; .type transfer, @function; transfer:"
	".irp r, rbp, rbx, r12, r13, r14, r15; push %\\r; .endr;"
	"mov %rsp, (%rdi); mov (%rsi), %rsp;"
	".irp r, r15, r14, r13, r12, rbx, rbp; pop %\\r; .endr; ret; .size transfer, . - transfer");

static void yield_context(void) { swapcontext(&away, &home); }
static void resume_context(void) { swapcontext(&home, &away); }
static void yield_own(void) { transfer(&away_sp, &home_sp); }
static void resume_own(void) { transfer(&home_sp, &away_sp); }
static void yield_jump(void) { if (!sigsetjmp(away_place, 0)) siglongjmp(home_place, 1); }
static void resume_jump(void) { if (!sigsetjmp(home_place, 0)) siglongjmp(away_place, 1); }
static void on_signal(int signal) { yield_context(); }
static void yield_signal(void) { raise(SIGUSR1); }

static void *resume_and_end(void *unused)
{
	resume_context();
	return NULL;
}

static void resume_elsewhere(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, resume_and_end, NULL);
	pthread_join(thread, NULL);
}

__attribute__((noipa)) static long descend(int depth, void (*bottom)(void))
{
	volatile long mine = depth;

	if (depth)
		return descend(depth - 1, bottom) * 3 + mine;
	await_layouts(2);
	bottom();
	await_layouts(2);
	return 1;
}

static void body(void)
{
	void *frames[32];

	for (int i = 0; i < ROUNDS; i++)
		printf("away %ld\n", descend(5 + i, yield));
	if (yield != yield_own)
		printf("%d\n", backtrace(frames, 32) < 8);
	if (yield == yield_own || yield == yield_jump)
		yield();
}

/* As QEMU starts one */
static void body_by_jump(void)
{
	if (!sigsetjmp(away_place, 0))
		yield_context();
	body();
}

int main(int argc, char **argv)
{
	/* It lies within a frame of the other stack. */
	char stack[STACK_BYTES] __attribute__((aligned(16)));
	void **top = (void **)(stack + STACK_BYTES);

	yield = !strcmp(argv[1], "signal") ? yield_signal : yield_context;
	resume = !strcmp(argv[1], "threads") ? resume_elsewhere : resume_context;
	signal(SIGUSR1, on_signal);
	getcontext(&away);
	away.uc_stack = (stack_t){ stack, 0, STACK_BYTES };
	away.uc_link = &home;
	makecontext(&away, strcmp(argv[1], "jump") ? body : body_by_jump, 0);
	if (!strcmp(argv[1], "jump")) {
		resume_context();
		yield = yield_jump, resume = resume_jump;
	} else if (!strcmp(argv[1], "own")) {
		top[-1] = NULL, top[-2] = body;
		away_sp = top - 8;
		yield = yield_own, resume = resume_own;
	}
	for (int i = 0; i <= ROUNDS; i++) {
		printf("home %ld\n", descend(i, resume));
		/* The return address of transfer(), by one byte */
		if (argc > 2)
			((long *)away_sp)[6] ^= 1;
	}
	return puts("done") < 0;
}
