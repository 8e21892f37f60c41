// SPDX-License-Identifier: GPL-2.0-only
/* Gives the address of a function to an asm statement, which reads there. */
#include "misfit.h"

static noinline int answer(void)
{
	return 0x5a5a5a5a;
}

noinline unsigned long misfit(void)
{
	unsigned int byte = 0;

	for (long i = 0; i < 64 && byte != 0x5a; i++)
		asm("movzbl (%1, %2), %0" : "=r" (byte) : "r" (answer), "r" (i));
	return byte == 0x5a;
}
