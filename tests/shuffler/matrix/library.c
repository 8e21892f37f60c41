// SPDX-License-Identifier: GPL-2.0-only
/* A shared library, unless the program is static */
#include "../programs/layouts.h"
#include "library.h"

static _Thread_local long calls;
_Thread_local long library_total = 1;

long nap(long number)
{
	await_layouts(1);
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
