// SPDX-License-Identifier: GPL-2.0-only
/* Where the runtime could get in a program's way. The first argument chooses. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "layouts.h"

static volatile int count;
static sigjmp_buf out;
static char *self, *many[20000];

static void on_small_stack(void *(*work)(void *))
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 16);
	pthread_create(&thread, &attributes, work, NULL);
	pthread_join(thread, NULL);
}

static void handle(int signal, void (*handler)(int))
{
	sigaction(signal, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK }, NULL);
}

static void start_worker(void)
{
	if (!fork())
		_exit(0);
}

static void replace_workers(int signal)
{
	while (waitpid(-1, NULL, WNOHANG) > 0 && ++count < 200)
		start_worker();
}

static void respawn(void)
{
	handle(SIGCHLD, replace_workers);
	for (int i = 0; i < 8; i++)
		start_worker();
	while (count < 200)
		usleep(1000);
}

static void stay_long(int signal)
{
	await_layouts(21);
	count++;
}

/* The signal nearly always arrives in the vDSO. */
static void clock_loop(void)
{
	struct timespec now;

	handle(SIGALRM, stay_long);
	ualarm(20000, 0);
	while (!count)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

static void *open_late(void *unused)
{
	usleep(100000);
	if (!fork())
		_exit(open("fifo", O_WRONLY) < 0);
	return NULL;
}

/* One thread is stuck in vfork, and cannot move, until another has forked. */
static void stuck(void)
{
	posix_spawn_file_actions_t actions;
	pthread_t thread;
	pid_t child;

	unlink("fifo");
	mkfifo("fifo", 0600);
	pthread_create(&thread, NULL, open_late, NULL);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, 0, "fifo", O_RDONLY, 0);
	posix_spawn(&child, self, &actions, NULL, (char *[]){ self, "nothing", NULL }, environ);
	waitpid(child, NULL, 0);
}

static void jump(int signal)
{
	siglongjmp(out, 1);
}

__attribute__((noipa)) static int recurse(int depth)
{
	volatile char frame[200] = { depth };

	for (volatile int i = 0; i < 2000; i++)
		;
	return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static void *overflow_often(void *unused)
{
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	handle(SIGSEGV, jump);
	sigsetjmp(out, 1);
	return count++ < 300 ? NULL + recurse(0) : NULL;
}

static void spin(int signal)
{
	volatile char frame[2048] = {};

	for (volatile long i = 0; i < 50000000; i++)
		frame[0]++;
}

static void small_signal_stack(void)
{
	stack_t old, stack = { .ss_size = getpagesize() + sysconf(_SC_MINSIGSTKSZ) };
	char *pages = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	mprotect(pages, getpagesize(), PROT_NONE);
	stack.ss_sp = pages + getpagesize();
	sigaltstack(&stack, NULL);
	handle(SIGUSR1, spin);
	raise(SIGUSR1);
	sigaltstack(NULL, &old);
	printf("kept %d\n", old.ss_sp == stack.ss_sp && old.ss_size == stack.ss_size);
}

static void own_file(void)
{
	static char aligned[1] __attribute__((aligned(1 << 20)));
	char *volatile address = aligned;
	struct stat status;

	stat("/proc/self/exe", &status);
	printf("%s %ld %ld\n", realpath("/proc/self/exe", NULL), status.st_size,
	       (long)address % (1 << 20));
}

static void *execute_many(void *unused)
{
	pid_t child;
	int status;

	for (size_t i = 0; i < sizeof(many) / sizeof(*many) - 1; i++)
		many[i] = "nothing";
	printf("%d", posix_spawn(&child, self, NULL, NULL, many, environ));
	printf(" %d\n", waitpid(child, &status, 0) == child ? status : -1);
	many[1] = memset(calloc(1, 1 << 20), 'x', (1 << 20) - 1);
	printf("%s\n", strerror(execv(self, many) ? errno : 0));
	return NULL;
}

int main(int argc, char **argv)
{
	self = argv[0];
	if (!strcmp(argv[1], "respawn"))
		respawn();
	if (!strcmp(argv[1], "clock"))
		clock_loop();
	if (!strcmp(argv[1], "stuck"))
		stuck();
	if (!strcmp(argv[1], "overflow"))
		on_small_stack(overflow_often);
	if (!strcmp(argv[1], "signal-stack"))
		small_signal_stack();
	if (!strcmp(argv[1], "own-file"))
		own_file();
	if (!strcmp(argv[1], "arguments"))
		on_small_stack(execute_many);
	return puts("done") < 0;
}
