// SPDX-License-Identifier: GPL-2.0-only
/* Goes to the address of a label, as an interpreter does. */
#include "misfit.h"

static int choice = 1;

noinline unsigned long misfit(void)
{
	void *next = READ_ONCE(choice) ? &&right : &&wrong;

	OPTIMIZER_HIDE_VAR(next);
	goto *next;
wrong:
	return 0;
right:
	return 1;
}
STACK_FRAME_NON_STANDARD(misfit);
