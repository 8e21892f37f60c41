// SPDX-License-Identifier: GPL-2.0-only
// Unwinding in a signal handler. The arguments choose how, and whether a destructor waits outside.
#include <cstdio>
#include <cstring>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>

static char **words;
static int (*volatile send)(int) = raise;	// which may throw, for all that the compiler knows

struct Guard {
	~Guard() { puts("destroyed"); }
};

static void handler(int)
{
	void *frames[4];

	if (!strcmp(words[1], "exit"))
		pthread_exit(nullptr);
	if (!strcmp(words[1], "throw"))
		throw 1;
	try {
		throw backtrace(frames, 4);
	} catch (int) {
		backtrace(frames, 4);
	}
}

extern "C" void *guarded(void *)
{
	Guard guard;

	try {
		send(SIGUSR1);
	} catch (int) {
	}
	return nullptr;
}

static void *bare(void *)
{
	send(SIGUSR1);
	return nullptr;
}

int main(int, char **argv)
{
	pthread_t thread;

	words = argv;
	signal(SIGUSR1, handler);
	pthread_create(&thread, nullptr, strcmp(argv[2], "guarded") ? bare : guarded, nullptr);
	return pthread_join(thread, nullptr) || puts("done") < 0;
}
