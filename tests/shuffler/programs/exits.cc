// SPDX-License-Identifier: GPL-2.0-only
// The other uses of the unwinder: pthread_exit with its clean-ups, and backtrace
#include <cstdio>
#include <execinfo.h>
#include <pthread.h>
#include <unistd.h>

struct Guard {
	~Guard() { std::printf("cleaned %d\n", usleep(3000)); }
};

[[gnu::noipa]] static void *descend(void *depth)
{
	Guard guard;
	void *frames[64];

	if (depth)
		return descend(static_cast<char *>(depth) - 1);
	std::printf("frames %d\n", backtrace(frames, 64));
	pthread_exit(nullptr);
}

int main()
{
	pthread_t thread;

	for (long depth = 0; depth < 6; depth++) {
		pthread_create(&thread, nullptr, descend, reinterpret_cast<void *>(depth));
		pthread_join(thread, nullptr);
	}
}
