// SPDX-License-Identifier: GPL-2.0-only
/*
 * reread FILE time MILLISECONDS
 * reread FILE count READS
 *
 * Read the file's first sector again and again, each time from the disk.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../clock.h"

#define READS_PER_CLOCK_READ 16

static char sector[512] __attribute__((aligned(4096)));

int main(int argc, char **argv)
{
	long long amount = argc == 4 ? atoll(argv[3]) : 0;
	u64 start, elapsed, bytes = 0;
	int file;

	if (amount <= 0)
		errx(2, "usage: reread FILE time MILLISECONDS | reread FILE count READS");
	choose_clock(argv[2]);
	file = open(argv[1], O_RDONLY | O_DIRECT | O_SYNC);
	if (file < 0)
		err(1, "%s", argv[1]);

	start = now_ns();
	do {
		for (int i = 0; i < (counting ? amount : READS_PER_CLOCK_READ); i++) {
			ssize_t got = pread(file, sector, sizeof(sector), 0);

			if (got < 0)
				err(1, "%s", argv[1]);
			if (got != sizeof(sector))
				errx(1, "%s is shorter than a sector", argv[1]);
			bytes += got;
		}
		elapsed = now_ns() - start;
	} while (!counting && elapsed < amount * NSEC_PER_MSEC);

	printf("bytes %llu\nelapsed_ns %llu\n", bytes, elapsed);
	return 0;
}
