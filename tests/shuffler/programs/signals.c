// SPDX-License-Identifier: GPL-2.0-only
/* Handlers that nest, sleep, run on their own stack and jump out, and calls that they interrupt */
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#define JUMPS 300

static sigjmp_buf out;
static volatile sig_atomic_t nested, ticks;
static int ends[2];

static void inner(int signal)
{
	nested += !usleep(3000);
}

static void outer(int signal)
{
	raise(SIGUSR2);
	nested += !usleep(3000);
}

static void jump(int signal)
{
	siglongjmp(out, 1);
}

static void tick(int signal)
{
	if (++ticks == 40)
		ticks += write(ends[1], "x", 1);
}

static void handle(int signal, void (*handler)(int), int flags)
{
	sigaction(signal, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
}

static void set_timer(long first, long then)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, then }, { 0, first } }, NULL);
}

int main(void)
{
	static char stack[1 << 16], text[32];
	static volatile int jumps;
	struct sigaction old;

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	handle(SIGUSR1, outer, SA_ONSTACK);
	handle(SIGUSR2, inner, 0);
	for (int i = 0; i < 10; i++)
		raise(SIGUSR1);
	sigaction(SIGUSR1, NULL, &old);
	printf("nested %d, handler kept %d\n", nested, old.sa_handler == outer);

	handle(SIGALRM, jump, 0);
	sigsetjmp(out, 1);
	if (jumps++ < JUMPS) {
		set_timer(300, 0);
		for (;;)
			snprintf(text, sizeof(text), "%d %d", jumps, getppid());
	}
	handle(SIGSEGV, jump, 0);
	if (!sigsetjmp(out, 1))
		*(volatile int *)8 = 0;
	printf("jumps %d\n", jumps);

	if (pipe(ends))
		return 1;
	handle(SIGALRM, tick, SA_RESTART);
	set_timer(1000, 1000);
	printf("restarted %zd\n", read(ends[0], text, 1));
	handle(SIGALRM, tick, 0);
	printf("interrupted %d\n", read(ends[0], text, 1) < 0 && errno == EINTR);
	set_timer(0, 0);
	return 0;
}
