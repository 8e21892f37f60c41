// SPDX-License-Identifier: GPL-2.0-only
/*
 * To be looked at from outside. It does what leaves code addresses around, prints
 * its process ID and where its data is, and waits. With an argument, so does a child.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Each has a constant to be found by, and ends the process with its number. */
#define MARKED(n) static void marked##n(void) \
{ \
	__asm__ volatile("movabsq $0x5ca1ab1e5eed0000 + " #n ", %%rax" ::: "rax"); \
	_exit(40 + n); \
}
MARKED(0) MARKED(1) MARKED(2) MARKED(3) MARKED(4) MARKED(5) MARKED(6) MARKED(7)

void (*marked[])(void) = { marked0, marked1, marked2, marked3, marked4, marked5, marked6, marked7 };
void *volatile *volatile kept;
static pthread_barrier_t barrier;
static void *thread_stack;

static void handler(int signal)
{
	usleep(1000);
}

__attribute__((noinline)) static int descend(int depth, void (*bottom)(void))
{
	volatile int frame = depth;
	jmp_buf *place = malloc(sizeof(*place));

	if (!setjmp(*place))
		longjmp(*place, 1);
	kept[depth] = depth % 2 ? (void *)bottom : __builtin_return_address(0);
	if (depth) {
		descend(depth - 1, bottom);
	} else {
		raise(SIGUSR1);
		bottom();
	}
	return frame;
}

static void idle(void)
{
	thread_stack = __builtin_frame_address(0);
	pthread_barrier_wait(&barrier);
	pause();
}

static void *in_thread(void *unused)
{
	return (void *)(long)descend(20, idle);
}

/* A process in which nothing runs keeps its layout. */
static void *tick(void *unused)
{
	for (;;)
		usleep(1000);
}

static void report(void)
{
	char byte;

	pthread_barrier_wait(&barrier);
	/* In a loop, it gets the signal. Then it is moved as it waits. */
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20;)
		time(NULL);
	dprintf(1, "%d %p %p %p %p\n", getpid(), &byte, thread_stack, kept, &kept);
	exit(read(0, &byte, 1));
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1)
		fork();
	kept = calloc(32, sizeof(*kept));
	signal(SIGUSR1, handler);
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, in_thread, NULL);
	if (!getenv("IDLE"))
		pthread_create(&thread, NULL, tick, NULL);
	return descend(20, report);
}
