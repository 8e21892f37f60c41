// SPDX-License-Identifier: GPL-2.0-only
/* Plain C that finds its return address from its frame, where it would be encrypted. */
#include "misfit.h"

noinline unsigned long misfit(void)
{
	return READ_ONCE(((unsigned long *)__builtin_frame_address(0))[1]) >= PAGE_OFFSET;
}
