// SPDX-License-Identifier: GPL-2.0-only
/*
 * workload WRAPPED_CALLS STUB_CALLS_EACH PAGES PERIOD_US MILLISECONDS
 *
 * Serve requests in short turns: with a plain driver, and with one that is called through the
 * trampoline while another core moves it. Print the median of what a request takes, and of what
 * that adds, in picoseconds, and the moves for a million requests.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "../prices/rig.h"

#define WORK_PER_REQUEST	6
#define PAGES_PER_REQUEST	8
#define TURN_NS			(5 * NSEC_PER_MSEC)
#define OFFSET			(1ULL << 40)

static long wrapped_calls, stub_calls, period_ns;
static volatile bool moving;
static volatile u64 moves;
static void *volatile *next_page;

/* It spins in both kinds of turn, in case that slows the other core. */
static void *mover(void *unused)
{
	pin_to_core(1);
	for (u64 due = now_ns();; due += period_ns) {
		while (now_ns() < due)
			;
		if (now_ns() > due + period_ns)
			due = now_ns();
		if (moving) {
			move_driver();
			moves++;
		}
	}
	return NULL;
}

static void request(void *driver)
{
	for (int i = 0; i < WORK_PER_REQUEST; i++) {
		ordinary_work();
		if (i < wrapped_calls)
			call_driver(stub_calls, driver);
	}
	for (int i = 0; i < PAGES_PER_REQUEST; i++)
		next_page = *next_page;
}

/* Picoseconds a request */
static u64 turn(void *driver, u64 *requests)
{
	u64 start = now_ns(), elapsed, count = 0;

	moving = driver == wrapper;
	do {
		for (int i = 0; i < 32; i++, count++)
			request(driver);
		elapsed = now_ns() - start;
	} while (elapsed < TURN_NS);
	*requests += count;
	return 1000 * elapsed / count;
}

int main(int argc, char **argv)
{
	u64 *plain, *added, plain_requests = 0, requests = 0;
	pthread_t thread;
	int pages, turns;

	if (argc != 6)
		errx(2, "usage: workload WRAPPED_CALLS STUB_CALLS_EACH PAGES PERIOD_US MILLISECONDS");
	wrapped_calls = atol(argv[1]);
	stub_calls = atol(argv[2]);
	pages = atoi(argv[3]);
	period_ns = 1000 * atol(argv[4]);
	turns = atol(argv[5]) * NSEC_PER_MSEC / TURN_NS / 2;
	if (wrapped_calls > WORK_PER_REQUEST || pages < 1 || period_ns < 1 || turns < 1)
		errx(2, "at most %d wrapped calls, and at least a page and two turns", WORK_PER_REQUEST);

	pin_to_core(0);
	start_rig();
	switch_stacks(true);
	next_page = make_ring(pages, calloc(pages, sizeof(void *)));
	plain = calloc(turns, sizeof(u64));
	added = calloc(turns, sizeof(u64));
	if (pthread_create(&thread, NULL, mover, NULL))
		errx(1, "cannot start a thread");

	for (int i = 0; i < turns; i++) {
		plain[i] = turn(plain_function, &plain_requests);
		added[i] = OFFSET + turn(wrapper, &requests) - plain[i];
	}
	if (percentile(added, turns, 50) <= OFFSET)
		errx(1, "moving took no time, so something else is using these cores");
	printf("plain %llu\nadded %llu\nmoves %llu\n", percentile(plain, turns, 50),
	       percentile(added, turns, 50) - OFFSET, moves * 1000000 / requests);
	return 0;
}
