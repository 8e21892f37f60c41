// SPDX-License-Identifier: GPL-2.0-only
/* A second movable module, for calls and pointers that cross between two. */
#include <linux/module.h>

#include "probe.h"

long peer_call_with_nine(nine_fn fn)
{
	return fn(1, 2, 3, 4, 5, 6, 7, 8, 9) + 1;
}
EXPORT_SYMBOL_GPL(peer_call_with_nine);

void *peer_own_address(void)
{
	return peer_own_address;
}
EXPORT_SYMBOL_GPL(peer_own_address);

MODULE_DESCRIPTION("Test module that adelie_probe calls");
MODULE_LICENSE("GPL");
