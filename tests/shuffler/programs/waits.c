// SPDX-License-Identifier: GPL-2.0-only
/* Calls that any handled signal would cut short, with every signal blocked, and the vDSO */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(void)
{
	int epoll = epoll_create1(0), failures = 0, backwards = 0;
	struct epoll_event event;
	struct timeval day;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	for (int i = 0; i < 60; i++) {
		long start = now_us();

		failures += usleep(1000) || poll(NULL, 0, 1) || epoll_wait(epoll, &event, 1, 1) ||
			    select(0, NULL, NULL, NULL, &(struct timeval){ 0, 1000 });
		failures += now_us() - start < 4000;
		for (start = now_us(); now_us() - start < 2000;)
			backwards += gettimeofday(&day, NULL) || time(NULL) < day.tv_sec - 1;
	}
	printf("failures %d, backwards %d\n", failures, backwards);
	return 0;
}
