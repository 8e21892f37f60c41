// SPDX-License-Identifier: GPL-2.0-only
/* load FILE NAME: load and unload a module a few times, and print the least CPU time of a load. */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
	const int file = argc == 3 ? open(argv[1], O_RDONLY) : -1;
	long least = LONG_MAX;

	for (int i = 0; i < 3; i++) {
		long spent = -cpu_ns();

		if (syscall(SYS_finit_module, file, "", 0))
			err(1, "cannot load the module");
		spent += cpu_ns();
		least = spent < least ? spent : least;
		if (syscall(SYS_delete_module, argv[2], 0))
			err(1, "cannot unload the module");
	}
	printf("ns %ld\n", least);
}
