// SPDX-License-Identifier: GPL-2.0-only
/* Calls a variadic function through a pointer, with 70 arguments. */
#include "misfit.h"

static int total(int count, ...)
{
	va_list numbers;
	int sum = 0;

	va_start(numbers, count);
	while (count--)
		sum += va_arg(numbers, int);
	va_end(numbers);
	return sum;
}

noinline unsigned long misfit(void)
{
	return VIA_POINTER(total)(70,
				  1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
				  1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
				  1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
				  1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
				  1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
				  1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
				  1, 2, 3, 4, 5, 6, 7, 8, 9, 10) == 385;
}
