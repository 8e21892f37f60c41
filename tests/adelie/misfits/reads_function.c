// SPDX-License-Identifier: GPL-2.0-only
/* Looks for a constant in the code of a function, as a self-test might. */
#include "misfit.h"

static noinline int answer(void)
{
	return 0x5a5a5a5a;
}

noinline unsigned long misfit(void)
{
	return !!memchr(answer, 0x5a, 64);
}
