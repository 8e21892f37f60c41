// SPDX-License-Identifier: GPL-2.0-only
/* Keeps the address of a function as a number, and reads there later. */
#include "misfit.h"

static noinline int answer(void)
{
	return 0x5a5a5a5a;
}

unsigned long code = (unsigned long)answer;

noinline unsigned long misfit(void)
{
	return !!memchr((void *)code, 0x5a, 64);
}
