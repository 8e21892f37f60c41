// SPDX-License-Identifier: GPL-2.0-only
/* Leaves a call that went through a pointer, by another module's longjmp(). */
#include "leaps.h"
#include "misfit.h"

static void give_up(long *place)
{
	resume(place);
}

noinline unsigned long misfit(void)
{
	long place[4];

	if (remember(place))
		return 1;
	VIA_POINTER(give_up)(place);
	return 0;
}
