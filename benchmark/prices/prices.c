// SPDX-License-Identifier: GPL-2.0-only
/*
 * Print what each event costs on this CPU, in picoseconds: NAME_low under conditions that are
 * kinder than a server's, and NAME_high under harsher ones. docs/model.md describes them.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rig.h"

#define TRIALS		301
#define BATCH		100
#define STUB_CALLS	4
#define RING_PAGES	512
#define SWEPT_BYTES	(4 << 20)
#define FIRST_LEVEL_BYTES (128 << 10)
#define STORED_BYTES	(256 << 10)
#define TRAP_FLAG	0x100

static double picoseconds_per_tick;
static volatile char swept[SWEPT_BYTES];

static void print(const char *name, double low, double high)
{
	printf("%s_low %.0f\n", name, low > 0 ? low * picoseconds_per_tick : 0);
	printf("%s_high %.0f\n", name, high > 0 ? high * picoseconds_per_tick : 0);
}

/* The median of how much longer @timed takes for 1 than for 0, taken in turns */
static double extra_ticks(u64 (*timed)(int))
{
	const u64 offset = 1ULL << 32;
	u64 extra[TRIALS];

	for (int i = 0; i < TRIALS; i++)
		extra[i] = offset + timed(1) - timed(0);
	return (double)percentile(extra, TRIALS, 50) - offset;
}

/* Counting instructions, by single steps */

static volatile long steps;

static void step(int signal)
{
	steps++;
}

static long __attribute__((noipa)) instructions(void (*work)(void))
{
	work();
	steps = 0;
	signal(SIGTRAP, step);
	__writeeflags(__readeflags() | TRAP_FLAG);
	work();
	__writeeflags(__readeflags() & ~TRAP_FLAG);
	return steps;
}

static void nothing(void)
{
}

/* An ordinary instruction: with everything cached, and after other code and data have taken its place */

static u64 warm_work(int on)
{
	u64 start = ticks();

	for (int i = 0; i < BATCH * on; i++)
		ordinary_work();
	return ticks() - start;
}

static u64 cold_work(int on)
{
	u64 start;

	for (int i = 0; on && i < SWEPT_BYTES; i += 64)
		swept[i]++;
	if (on)
		other_code();
	start = ticks();
	if (on)
		ordinary_work();
	return ticks() - start;
}

static void price_instruction(void)
{
	double count = instructions(ordinary_work) - instructions(nothing);

	print("instruction", extra_ticks(warm_work) / BATCH / count, extra_ticks(cold_work) / count);
}

/* Calls: the least and the most that one kind adds to another, among four surroundings */

static void (*calls[2])(void), (*surrounding)(void);

static void fenced_stores(void)
{
	static unsigned int at;

	_mm_lfence();
	for (int i = 0; i < 8; i++)
		swept[(at += 4160) % STORED_BYTES] = i;
}

static void sweep_first_level(void)
{
	for (int i = 0; i < FIRST_LEVEL_BYTES; i += 64)
		swept[i]++;
	some_other_code();
}

/* A sweep varies by more than a call takes, so these are timed one by one. */
static u64 cold_calls(int which)
{
	u64 total = 0;

	for (int i = 0; i < BATCH / 10; i++) {
		u64 start;

		sweep_first_level();
		start = ticks();
		calls[which]();
		total += ticks() - start;
	}
	return 10 * total;
}

static u64 surrounded_calls(int which)
{
	u64 start = ticks();

	for (int i = 0; i < BATCH; i++) {
		surrounding();
		calls[which]();
	}
	return ticks() - start;
}

static void price_call(const char *name, void (*without)(void), void (*with)(void), int events)
{
	void (*surroundings[])(void) = { nothing, ordinary_work, fenced_stores, NULL };
	double low = 1e9, high = 0;

	calls[0] = without;
	calls[1] = with;
	for (int i = 0; i < 4; i++) {
		double price;

		surrounding = surroundings[i];
		price = extra_ticks(surrounding ? surrounded_calls : cold_calls) / BATCH / events;
		low = price < low ? price : low;
		high = price > high ? price : high;
	}
	print(name, low, high);
	printf("%s_instructions %ld\n", name, (instructions(with) - instructions(without)) / events);
}

static void plain_call(void)
{
	call_driver(0, plain_function);
}

static void wrapped_call(void)
{
	call_driver(0, wrapper);
}

/* Both enter both drivers. A stub runs in the alias, as far from its target as a real one. */
static void direct_calls(void)
{
	call_driver(STUB_CALLS, plain_function);
	call_driver(0, in_alias(moving_function));
}

static void stub_calls(void)
{
	call_driver(0, plain_function);
	call_driver(STUB_CALLS, in_alias(moving_function));
}

static int null_device;

static void null_ioctl(void)
{
	ioctl(null_device, _IO('A', 0), 0);
}

static void price_calls(void)
{
	price_call("wrapped", plain_call, wrapped_call, 1);
	switch_stacks(true);
	price_call("switched", plain_call, wrapped_call, 1);
	price_call("stub", direct_calls, stub_calls, STUB_CALLS);
	null_device = open("/dev/null", O_RDONLY);
	price_call("ioctl", nothing, null_ioctl, 1);
}

/* Split Kernel's clearing of a frame: the smallest that it does not push, and 1 KiB after a sweep */

static size_t frame_words;

static void clear_frame(void)
{
	u64 frame[128], *at = frame;
	size_t words = frame_words;

	asm volatile("rep stosq" : "+D" (at), "+c" (words) : "a" (0L) : "memory");
}

static void price_clearing(void)
{
	double smallest;

	calls[0] = surrounding = nothing;
	calls[1] = clear_frame;
	frame_words = 17;
	smallest = extra_ticks(surrounded_calls);
	frame_words = 128;
	print("clearing", smallest / BATCH, extra_ticks(cold_calls) / BATCH);
}

/* After a move: a taken branch that the predictor has not seen at this address */

static u64 branch_chain(int moved)
{
	u64 start;

	if (moved)
		move_driver();
	for (int i = 0; i < BRANCHES * 32; i += PAGE)
		(void)*(volatile char *)in_alias(branches + i);
	for (int i = 0; !moved && i < 4; i++)
		call_driver(0, in_alias(branches));
	start = ticks();
	call_driver(0, in_alias(branches));
	return ticks() - start;
}

/* After a flush: a page that is walked again, beside other walks; and by itself, after a sweep */

static char flushed[FLUSHING_PAGES * PAGE] __attribute__((aligned(PAGE)));
static void **ring[RING_PAGES];
static bool serially;

static u64 flush(void)
{
	u64 start;

	mprotect(flushed, sizeof(flushed), PROT_READ | PROT_WRITE);
	for (size_t i = 0; i < sizeof(flushed); i += PAGE)
		((volatile char *)flushed)[i] = 1;
	start = ticks();
	mprotect(flushed, sizeof(flushed), PROT_READ);
	return ticks() - start;
}

static u64 walk(int after_flush)
{
	int batch = serially ? RING_PAGES / 16 : RING_PAGES;
	void *volatile *at = ring[0];
	u64 total = 0;

	if (after_flush)
		flush();
	for (int i = 0; i < RING_PAGES; i += batch) {
		u64 start;

		if (serially)
			sweep_first_level();
		start = ticks();
		for (int j = i; j < i + batch; j++)
			at = *(serially ? at : (void *volatile *)ring[j]);
		total += ticks() - start;
	}
	return total;
}

static void price_refill(void)
{
	double beside;

	make_ring(RING_PAGES, ring);
	beside = extra_ticks(walk);
	serially = true;
	print("refill", beside / RING_PAGES, extra_ticks(walk) / RING_PAGES);
}

/* An interrupt: what the sender waits, and what a running CPU loses. The first and last decile. */

static volatile u64 longest_gap;
static volatile bool done;

static void *spin(void *unused)
{
	pin_to_core(1);
	for (u64 last = __rdtsc(), now; !done; last = now) {
		now = __rdtsc();
		if (now - last > longest_gap)
			longest_gap = now - last;
	}
	return NULL;
}

static void pause_for(u64 nanoseconds)
{
	for (u64 end = now_ns() + nanoseconds; now_ns() < end;)
		;
}

static bool is_spinning(void)
{
	bool was;

	longest_gap = 0;
	pause_for(2000);
	was = longest_gap;
	longest_gap = 0;
	return was;
}

static u64 timed_barrier(void)
{
	u64 start = ticks();

	barrier();
	return ticks() - start;
}

static void price_interrupt(u64 (*send)(void), const char *sending, const char *receiving)
{
	u64 sent[TRIALS], lost[TRIALS];
	pthread_t spinner;
	double alone;

	for (int i = 0; i < TRIALS; i++)
		sent[i] = send();
	alone = percentile(sent, TRIALS, 50);

	done = false;
	if (pthread_create(&spinner, NULL, spin, NULL))
		errx(1, "cannot start a thread");
	usleep(20000);
	for (int i = 0, tries = 0; i < TRIALS; tries++) {
		bool was_running;

		if (tries == 200 * TRIALS)
			errx(1, "two threads never ran at once: stop what else uses the cores");
		pause_for(100000);
		was_running = is_spinning();
		sent[i] = send();
		pause_for(20000);
		lost[i] = longest_gap;
		i += was_running && is_spinning();
	}
	done = true;
	pthread_join(spinner, NULL);
	print(sending, percentile(sent, TRIALS, 10) - alone, percentile(sent, TRIALS, 90) - alone);
	print(receiving, percentile(lost, TRIALS, 10), percentile(lost, TRIALS, 90));
}

int main(void)
{
	u64 start_ns = now_ns(), start = ticks();

	pin_to_core(0);
	pause_for(50 * NSEC_PER_MSEC);
	picoseconds_per_tick = 1000.0 * (now_ns() - start_ns) / (ticks() - start);

	start_rig();
	price_instruction();
	price_calls();
	price_clearing();
	/* A block that ends in no taken branch costs nothing. */
	print("block", 0, extra_ticks(branch_chain) / BRANCHES);
	price_refill();
	price_interrupt(flush, "send", "receive");
	price_interrupt(timed_barrier, "barrier_send", "barrier_receive");
	return 0;
}
