// SPDX-License-Identifier: GPL-2.0-only
/* A shared library, unless the program is static */
#include <unistd.h>

#include "library.h"

static _Thread_local long calls;
_Thread_local long library_total = 1;

/* Natively this is 0. Shuffled, it changes with the thread's layout. */
__attribute__((always_inline)) static inline unsigned long layout(void)
{
	unsigned long base;

	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

long nap(long number)
{
	unsigned long before = layout();

	for (int naps = 0; before && layout() == before; naps++) {
		if (naps == 20000)
			_exit(99);
		usleep(1000);
	}
	return number;
}

long library_count(long number)
{
	library_total += number & 7;
	return ++calls + library_total;
}

long library_apply(long (*function)(long), long number)
{
	return function(number + 1);
}

static long halved(long number)
{
	return number / 2;
}

long (*library_function(int which))(long)
{
	return which ? halved : library_count;
}
