// SPDX-License-Identifier: GPL-2.0-only
// Cancel threads at every stage of a wait, or in a loop. Each has to clean up all that it holds.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <pthread.h>

#include "layouts.h"

static std::atomic<long> cleaned, started;
static int ends[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

struct Guard {
	long value;
	~Guard() { cleaned += value; }
};

static void in_read() { char byte; (void)!read(ends[0], &byte, 1); }
static void in_sleep() { for (;;) usleep(50); }

static void in_condition()
{
	struct Lock {
		Lock() { pthread_mutex_lock(&mutex); }
		~Lock() { pthread_mutex_unlock(&mutex); }
	} lock;

	for (;;)
		pthread_cond_wait(&never, &mutex);
}

static void in_loop()
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
	for (volatile int i;; i = 0)
		;
}

static void (*volatile wait_there)();

// The guards' values are in the registers that a function has to keep.
__attribute__((noipa)) static void hold(long a, long b, long c, long d, long e)
{
	Guard one{a}, two{b}, three{c}, four{d}, five{e};

	started++;
	wait_there();
}

static void *thread_main(void *)
{
	Guard outer{100000};

	hold(1, 10, 100, 1000, 10000);
	return nullptr;
}

int main()
{
	(void)!pipe(ends);
	for (auto place : {in_read, in_sleep, in_condition, in_loop}) {
		cleaned = started = 0;
		wait_there = place;
		for (int i = 0; i < 50; i++) {
			pthread_t thread;
			void *result;

			pthread_create(&thread, nullptr, thread_main, nullptr);
			while (started == i)
				sched_yield();
			if (i % 10 == 0)
				await_layouts(2);
			if (place == in_loop)
				usleep(2000);
			pthread_cancel(thread);
			pthread_join(thread, &result);
			if (result != PTHREAD_CANCELED)
				return 1;
		}
		printf("%ld\n", cleaned.load());
	}
}
