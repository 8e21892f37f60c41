// SPDX-License-Identifier: GPL-2.0-only
/* Every way to make a process. With an argument, this is the child that exec made. */
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int status_of(pid_t child)
{
	int status;

	return waitpid(child, &status, 0) == child ? status : -1;
}

static void *fork_often(void *unused)
{
	long sum = 0;

	for (int i = 0; i < 40; i++) {
		pid_t child = fork();

		if (!child)
			_exit(usleep(2000) + i);
		sum += WEXITSTATUS(status_of(child));
	}
	return (void *)sum;
}

int main(int argc, char **argv)
{
	char *again[] = { "another name", "7", NULL };
	pthread_t thread;
	void *sum;
	pid_t child;

	if (argc > 1)
		return usleep(5000) + atoi(argv[1]) + strlen(argv[0]);

	pthread_create(&thread, NULL, fork_often, NULL);
	printf("fork %ld\n", (long)fork_often(NULL));
	pthread_join(thread, &sum);
	printf("fork in a thread %ld\n", (long)sum);

	if (!(child = vfork())) {
		execv("/proc/self/exe", again);
		_exit(1);
	}
	printf("vfork %#x\n", status_of(child));
	printf("spawn %d", posix_spawn(&child, argv[0], NULL, NULL, again, environ));
	printf(" %#x\n", status_of(child));
	printf("absent %s\n", strerror(posix_spawn(&child, "/absent", NULL, NULL, again, environ)));
	printf("setgid %d\n", setgid(getgid()));
	return 0;
}
