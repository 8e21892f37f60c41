// SPDX-License-Identifier: GPL-2.0-only
/*
 * Static and paravirtual calls become direct calls as the kernel runs. Those in
 * a twin have to reach a twin.
 */
#include <linux/preempt.h>
#include <linux/string.h>
#include <linux/unaligned.h>
#include <asm/split.h>

#include "split.h"

/* Any other routine in assembly, and NULL, stands for itself. */
void *split_twin_of(void *function)
{
	const size_t opcode_bytes = sizeof(SPLIT_HEADER_OPCODE) - 1;
	u8 *value = function - SPLIT_HEADER_VALUE;
	s32 distance;

#ifdef CONFIG_PREEMPTION
	if (function == preempt_schedule_thunk)
		return split_twin(preempt_schedule_thunk);
	if (function == preempt_schedule_notrace_thunk)
		return split_twin(preempt_schedule_notrace_thunk);
#endif
	if (!function || memcmp(value - opcode_bytes, SPLIT_HEADER_OPCODE, opcode_bytes))
		return function;

	/* Any distance is far smaller than the marker, which must not appear in code. */
	distance = get_unaligned((s32 *)value);
	return distance >= SPLIT_MARKER / 2 ? function : function + distance;
}
