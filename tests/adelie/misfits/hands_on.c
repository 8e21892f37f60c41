// SPDX-License-Identifier: GPL-2.0-only
/* Gives a function to a helper that takes any pointer, and reads there. */
#include "misfit.h"

static noinline int answer(void)
{
	return 0x5a5a5a5a;
}

static bool __attribute__((noipa)) has_constant(void *code)
{
	return memchr(code, 0x5a, 64);
}

noinline unsigned long misfit(void)
{
	return has_constant(answer);
}
