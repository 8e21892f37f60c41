// SPDX-License-Identifier: GPL-2.0-only
/*
 * calls time|count BATCHES
 *
 * Print the median cost of each kind of call, in nanoseconds or in instructions.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../clock.h"

#define PAGE		4096
#define BIG		(100 * PAGE)
#define WATCHED		10

#define must(condition)	do { if (!(condition)) err(1, "%s", #condition); } while (0)

static char buffer[BIG], *region;
static int file, sockets[2], there[2], back[2], epoll;
static struct pollfd watched[WATCHED];

static void call_getppid(void)
{
	must(syscall(SYS_getppid) >= 0);
}

static void read_small(void)
{
	must(pread(file, buffer, 1, 0) == 1);
}

static void read_big(void)
{
	must(pread(file, buffer, BIG, 0) == BIG);
}

static void write_small(void)
{
	must(pwrite(file, buffer, 1, 0) == 1);
}

static void write_big(void)
{
	must(pwrite(file, buffer, BIG, 0) == BIG);
}

static void map(void)
{
	void *pages = mmap(NULL, BIG, PROT_READ, MAP_PRIVATE, file, 0);

	must(pages != MAP_FAILED && !munmap(pages, BIG));
}

static void fault(void)
{
	*(volatile char *)region = 1;
	must(!madvise(region, PAGE, MADV_DONTNEED));
}

static void make_process(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	must(child > 0 && waitpid(child, NULL, 0) == child);
}

/* There and back, so two switches */
static void switch_context(void)
{
	must(write(there[1], buffer, 1) == 1 && read(back[0], buffer, 1) == 1);
}

static void use_socket(void)
{
	must(send(sockets[0], buffer, 1, 0) == 1 && recv(sockets[1], buffer, 1, 0) == 1);
}

static void call_select(void)
{
	fd_set set;

	FD_ZERO(&set);
	for (int i = 0; i < WATCHED; i++)
		FD_SET(watched[i].fd, &set);
	must(select(watched[WATCHED - 1].fd + 1, NULL, &set, NULL, NULL) == WATCHED);
}

static void call_poll(void)
{
	must(poll(watched, WATCHED, 0) == WATCHED);
}

static void call_epoll(void)
{
	struct epoll_event events[WATCHED];

	must(epoll_wait(epoll, events, WATCHED, 0) == WATCHED);
}

static const struct {
	const char *name;
	void (*run)(void);
	int batch;
} calls[] = {
	{ "getppid", call_getppid, 500 },
	{ "read_small", read_small, 100 },
	{ "read_big", read_big, 2 },
	{ "write_small", write_small, 100 },
	{ "write_big", write_big, 2 },
	{ "map", map, 20 },
	{ "fault", fault, 20 },
	{ "fork", make_process, 1 },
	{ "switch", switch_context, 10 },
	{ "socket", use_socket, 40 },
	{ "select", call_select, 50 },
	{ "poll", call_poll, 50 },
	{ "epoll", call_epoll, 50 },
};

static void start_echo(void)
{
	pid_t child;

	must(!pipe(there) && !pipe(back));
	must((child = fork()) >= 0);
	if (child)
		return;
	close(there[1]);
	while (read(there[0], buffer, 1) == 1)
		must(write(back[1], buffer, 1) == 1);
	_exit(0);
}

static void set_up(void)
{
	cpu_set_t one;

	/* On one CPU, a wake-up is a switch. */
	CPU_ZERO(&one);
	CPU_SET(0, &one);
	must(!sched_setaffinity(0, sizeof(one), &one));
	start_echo();

	must((file = open("/dev/shm", O_TMPFILE | O_RDWR, 0600)) >= 0);
	write_big();
	region = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	must(region != MAP_FAILED);
	must(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	must((epoll = epoll_create1(0)) >= 0);
	for (int i = 0; i < WATCHED; i++) {
		struct epoll_event writable = { .events = EPOLLOUT };

		watched[i] = (struct pollfd){ socket(AF_UNIX, SOCK_DGRAM, 0), POLLOUT };
		must(!epoll_ctl(epoll, EPOLL_CTL_ADD, watched[i].fd, &writable));
	}
}

int main(int argc, char **argv)
{
	int batches = argc == 3 ? atoi(argv[2]) : 0;
	u64 *costs;

	if (batches < 1)
		errx(2, "usage: calls time|count BATCHES");
	choose_clock(argv[1]);
	must((costs = calloc(batches, sizeof(*costs))));
	set_up();

	for (size_t kind = 0; kind < sizeof(calls) / sizeof(*calls); kind++) {
		for (int i = 0; i < batches; i++) {
			u64 start = now();

			for (int j = 0; j < calls[kind].batch; j++)
				calls[kind].run();
			costs[i] = (now() - start) / calls[kind].batch;
		}
		qsort(costs, batches, sizeof(*costs), compare_costs);
		printf("%s %llu\n", calls[kind].name, costs[batches / 2]);
	}
	return 0;
}
