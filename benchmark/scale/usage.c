// SPDX-License-Identifier: GPL-2.0-only
/*
 * usage PID MILLISECONDS
 *
 * Sleep for that long, and print how much CPU time the process took meanwhile.
 * /proc would round it to 10 ms.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../clock.h"

int main(int argc, char **argv)
{
	long long milliseconds = argc == 3 ? atoll(argv[2]) : 0;
	u64 start, used;
	clockid_t clock;

	if (milliseconds <= 0 || atoi(argv[1]) <= 0)
		errx(2, "usage: usage PID MILLISECONDS");
	if (clock_getcpuclockid(atoi(argv[1]), &clock))
		errx(1, "there is no process %s", argv[1]);

	start = now_ns();
	used = read_clock(clock);
	usleep(1000 * milliseconds);
	used = read_clock(clock) - used;

	printf("used_ns %llu\nelapsed_ns %llu\n", used, now_ns() - start);
	return 0;
}
