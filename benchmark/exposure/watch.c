// SPDX-License-Identifier: GPL-2.0-only
/*
 * watch MILLISECONDS MODULE...
 *
 * While a child writes and syncs a file, note each new address of the modules,
 * and poll until it is unmapped. Print each with the nanoseconds between the
 * two, and then how many there were. An address that outlasts the grace period
 * is printed with its age.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../clock.h"

#define POLL_US		100
#define GRACE_NS	(5 * NSEC_PER_SEC)
#define MAX_MODULES	16
#define MAX_ADDRESSES	(1 << 20)

struct address {
	u64 value, born, life;
};

/* Those before `ended` are gone. The others, up to `count`, are still mapped. */
static struct address addresses[MAX_ADDRESSES];
static int ended, count;

static int device;

static void write_until(u64 end)
{
	static char block[64 << 10];
	int file = open("watch.data", O_WRONLY | O_CREAT | O_APPEND, 0600);

	while (now_ns() < end)
		if (ftruncate(file, 0) || write(file, block, sizeof(block)) < 0 || fsync(file))
			err(1, "watch.data");
	exit(0);
}

static int is_mapped(u64 address)
{
	int answer = ioctl(device, 0, address);

	if (answer < 0)
		err(1, "/dev/mapped");
	return answer;
}

static u64 read_base(int file)
{
	char text[32] = "";

	if (pread(file, text, sizeof(text) - 1, 0) <= 0)
		err(1, "reading a module's base");
	return strtoull(text, NULL, 16);
}

static void note_ends(void)
{
	for (int i = ended; i < count; i++) {
		int mapped = is_mapped(addresses[i].value);
		struct address address = addresses[i];

		address.life = now_ns() - address.born;
		addresses[i] = address;
		if (!mapped) {
			addresses[i] = addresses[ended];
			addresses[ended++] = address;
		}
	}
}

int main(int argc, char **argv)
{
	long long milliseconds = argc > 2 ? atoll(argv[1]) : 0;
	struct sched_param priority = { .sched_priority = 1 };
	int modules = argc - 2, files[MAX_MODULES], status;
	u64 latest[MAX_MODULES], end, seen_mapped = 0;

	if (milliseconds <= 0 || modules > MAX_MODULES)
		errx(2, "usage: watch MILLISECONDS MODULE...");
	device = open("/dev/mapped", O_RDONLY);
	if (device < 0)
		err(1, "/dev/mapped");

	end = now_ns() + milliseconds * NSEC_PER_MSEC;
	if (!fork())
		write_until(end);
	/* A late poll would pass for a long life. */
	if (sched_setscheduler(0, SCHED_FIFO, &priority))
		err(1, "sched_setscheduler");

	for (int i = 0; i < modules; i++) {
		char path[256];

		snprintf(path, sizeof(path), "/sys/module/%s/randmod/base", argv[2 + i]);
		files[i] = open(path, O_RDONLY);
		if (files[i] < 0)
			err(1, "%s", path);
		latest[i] = read_base(files[i]);
	}

	while (now_ns() < end + (ended < count ? GRACE_NS : 0)) {
		for (int i = 0; i < modules && count < MAX_ADDRESSES && now_ns() < end; i++) {
			u64 base = read_base(files[i]);

			if (base == latest[i])
				continue;
			latest[i] = base;
			addresses[count++] = (struct address){ base, now_ns() };
			seen_mapped += is_mapped(base);
		}
		note_ends();
		usleep(POLL_US);
	}
	if (wait(&status) < 0 || status)
		errx(1, "the writer failed");

	for (int i = 0; i < count; i++)
		printf("%#llx %llu\n", addresses[i].value, addresses[i].life);
	printf("addresses %d\nseen_mapped %llu\n", count, seen_mapped);
	return 0;
}
