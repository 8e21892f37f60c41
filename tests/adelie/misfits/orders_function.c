// SPDX-License-Identifier: GPL-2.0-only
/* Asks whether it is running in a certain function. */
#include "misfit.h"

noinline unsigned long misfit(void)
{
	return _THIS_IP_ >= (unsigned long)misfit;
}
