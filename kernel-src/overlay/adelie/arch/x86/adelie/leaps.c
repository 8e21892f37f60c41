// SPDX-License-Identifier: GPL-2.0-only
/*
 * setjmp() and longjmp() for a module that moves.
 *
 * The buffer holds a home address, like any pointer. The function that it leads
 * to is still on the stack, and that frame says in which generation it is by now.
 * The wrapped calls on the way there will never return, and are counted out.
 */
#include <linux/uaccess.h>
#include <linux/unaligned.h>

#include <asm/text-patching.h>

#include "generation.h"
#include "leaps.h"
#include "pool.h"
#include "stack.h"
#include "unwind.h"

static_assert(offsetof(struct adelie_leap, sp) == LEAP_sp);
static_assert(offsetof(struct adelie_leap, ip) == LEAP_ip);
static_assert(sizeof(struct adelie_leap) == 8 * LEAP_WORDS);

asmlinkage int adelie_finish_setjmp(struct adelie_leap *leap, unsigned long ip)
{
	leap->ip = adelie_home(ip);
	return 0;
}

/* Or whoever could overwrite a buffer would have any home address turned into one that runs. */
static bool follows_setjmp(unsigned long ip)
{
	u8 call[CALL_INSN_SIZE], mark[sizeof(ADELIE_SETJMP_MARK) - 1];

	if (copy_from_kernel_nofault(call, (u8 *)ip - sizeof(call), sizeof(call)) ||
	    call[0] != CALL_INSN_OPCODE)
		return false;

	ip += get_unaligned((s32 *)&call[1]) + JMP32_INSN_SIZE;
	return !copy_from_kernel_nofault(mark, (u8 *)ip, sizeof(mark)) &&
	       !memcmp(mark, ADELIE_SETJMP_MARK, sizeof(mark));
}

static long release(struct adelie_frame *frame)
{
	adelie_count_out(xchg(&frame->generation, 0) % ADELIE_MAX_GENERATIONS);
	return frame->stack;
}

/*
 * Where the function whose frame has @sp is now, or 0. Of the calls below it, one
 * may have taken a pooled stack. That is left open, in @switched.
 */
static unsigned long climb(unsigned long sp, struct adelie_frame **switched)
{
	struct unwind_state state;

	unwind_start(&state, current, NULL, NULL);
	while (!unwind_done(&state) && !unwind_error(&state) && !state.regs) {
		const bool same_stack = on_stack(&state.stack_info, (void *)sp, 1);
		const unsigned long ip = state.ip;
		struct adelie_frame *frame = adelie_unwind_next(&state);

		if (frame && frame->stack)
			*switched = frame;
		else if (frame)
			release(frame);
		else if (same_stack && state.sp > sp && !unwind_error(&state))
			return ip;
	}
	return 0;
}

/**
 * adelie_prepare_leap() - end the calls that a longjmp() leaves
 * @kept: the module's buffer
 * @leap: gets a copy, with an address that can run
 *
 * That address must not grow stale, so the caller does not sleep before it is
 * on the stack again.
 *
 * Return: the ticket of the pooled stack that this is on, if the leap leaves it; or 0.
 */
asmlinkage long adelie_prepare_leap(const struct adelie_leap *kept, struct adelie_leap *leap)
{
	struct adelie_frame *switched = NULL;
	unsigned long ip, home;

	*leap = *kept;
	home = leap->ip;

	/* The unwinder could be preempted, and the task migrated behind its back. */
	scoped_guard(irqsave) {
		ip = climb(leap->sp, &switched);
		leap->ip = adelie_back_to_alias(home, ip ? ip - adelie_home(ip) : 0);
		if (leap->ip != home && follows_setjmp(home))
			return switched ? release(switched) : 0;
	}

	pr_crit("adelie: longjmp() to %pS, where no function that is running has called setjmp()\n",
		(void *)home);
	BUG();
}

asmlinkage int adelie_land(int value, long ticket)
{
	if (ticket && IS_ENABLED(CONFIG_GCC_PLUGIN_STACKLEAK))
		adelie_erase_stack(ticket + STACK_HANDLES);
	if (ticket)
		adelie_put_stack(ticket);
	return value ?: 1;
}
