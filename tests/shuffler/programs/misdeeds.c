// SPDX-License-Identifier: GPL-2.0-only
/* What the runtime has to refuse or report. The first argument chooses. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define IS(what) (!strcmp(argv[1], what))

static char page[4096] __attribute__((aligned(4096)));

/* Stop the process within a shuffle. The main thread has to be free to take the signal. */
static void *stop_all(void *unused)
{
	if (!vfork())
		_exit(usleep(100000) || kill(getppid(), SIGSTOP) || usleep(1200000) ||
		      kill(getppid(), SIGCONT) || usleep(100000));
	return NULL;
}

__attribute__((noipa)) static int innermost(volatile int *pointer)
{
	return *pointer;
}

__attribute__((noipa)) static int outer(void)
{
	return innermost(NULL) + 1;
}

static void skip(int signal, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 32;
}

enum { FILTERED = 1, ALONE };

/* A child tells its parent when that has only one thread left. */
static volatile int *watch_threads(void)
{
	volatile int *state = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t parent = getpid();
	struct stat tasks;

	if (fork())
		return state;
	sprintf(page, "/proc/%d/task", parent);
	while (getppid() == parent && !(*state == FILTERED && !stat(page, &tasks) && tasks.st_nlink == 3))
		usleep(1000);
	*state = ALONE;
	_exit(0);
}

/* Only the shuffling thread asks for many random bytes, which the runtime does not foresee. */
static int kill_on_getrandom(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrandom, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 256, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	volatile int *state = watch_threads();

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 6, filter }))
		return 1;
	/* With no further system call but the last */
	for (*state = FILTERED; *state != ALONE;)
		;
	_exit(0);
}

int main(int argc, char **argv)
{
	int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
	pthread_t thread;

	if (IS("mmap"))
		return mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, anonymous, -1, 0) == MAP_FAILED;
	if (IS("mprotect"))
		return !!mprotect(page, sizeof(page), PROT_READ | PROT_EXEC);
	if (IS("dlopen")) {
		void *library = dlopen(argv[2], RTLD_LAZY);

		return library ? ((int (*)(void))dlsym(library, "answer"))() : 1;
	}
	if (IS("skip")) {
		sigaction(SIGILL, &(struct sigaction){ .sa_sigaction = skip, .sa_flags = SA_SIGINFO }, NULL);
		__asm__ volatile("ud2; .fill 30, 1, 0xfc");
		return 0;
	}
	if (IS("stall")) {
		/* The parent cannot move until the input ends. */
		if (!vfork())
			_exit(read(0, page, 1));
		return 0;
	}
	if (IS("stop"))
		return pthread_create(&thread, NULL, stop_all, NULL) || pthread_join(thread, NULL);
	if (IS("exec"))
		return execvp(argv[2], argv + 2) ? errno : 0;
	if (IS("crash"))
		return outer() + 1;
	return IS("seccomp") ? kill_on_getrandom() : 2;
}
