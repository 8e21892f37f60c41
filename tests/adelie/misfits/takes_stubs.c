// SPDX-License-Identifier: GPL-2.0-only
/* Counts from the stub that offers_stubs exports. */
#include "misfit.h"

int first_stub(void);

static struct {
	void *row;
} table = { first_stub };

noinline unsigned long misfit(void)
{
	int (*second)(void);

	barrier_data(&table);
	second = table.row + 16;
	return second() == 31;
}
