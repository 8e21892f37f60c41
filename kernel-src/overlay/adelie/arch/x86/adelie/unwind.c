// SPDX-License-Identifier: GPL-2.0-only
/* Backtraces through aliases, and the calls that a dying task leaves open. */
#include <linux/adelie.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include <asm/adelie_return.h>

#include "core.h"
#include "generation.h"
#include "stack.h"
#include "unwind.h"

DEFINE_PER_CPU(unsigned long[ADELIE_PROBE_DEPTHS], adelie_probed_deltas);

/* While a kprobe's handler runs, the registers have the home address. */
static unsigned long delta_of(unsigned long ip)
{
	return ip - adelie_home(ip) ?: this_cpu_read(adelie_probed_deltas[adelie_probe_depth()]);
}

/*
 * The return address in @word, the return slot of a frame that is at @ip. The
 * caller has disabled preemption.
 */
unsigned long adelie_return_address(unsigned long ip, unsigned long word)
{
	const struct adelie_module *am;
	struct module *mod;
	unsigned long key, *place;

	if (!adelie_is_ciphertext(word))
		return word;

	mod = __module_text_address(ip);
	am = mod ? adelie_far(mod) : NULL;
	if (!am)
		return word;

	/* Another task's frame can return, and its generation go, at any moment. */
	place = (unsigned long *)(adelie_key_home(am) + delta_of(ip));
	return get_kernel_nofault(key, place) ? word : word ^ key;
}

/* Without retpolines a call is patched to a shorter one, followed by a NOP. */
bool adelie_returns_to_trampoline(unsigned long ip)
{
	for (int i = 0; i < TRAMPOLINE_CALLS; i++) {
		if (ip > adelie_call_sites[i].start && ip <= adelie_call_sites[i].end)
			return true;
	}
	return false;
}

/* Whether a task that was interrupted at @ip, or below it, may be on its way to a function */
bool adelie_is_way_in(unsigned long ip)
{
	const struct adelie_module *am;

	guard(preempt)();
	am = adelie_far_at(ip);
	if (am)
		return adelie_area_contains(am, &am->wrappers, ip);
	return ip >= (unsigned long)adelie_trampoline && ip < adelie_ways_in_end;
}

/* Go on to the caller. If the frame that this leaves is a wrapped call's, return it. */
struct adelie_frame *adelie_unwind_next(struct unwind_state *state)
{
	struct adelie_frame *frame = (struct adelie_frame *)state->bp - 1;
	const bool wrapped = adelie_returns_to_trampoline(state->ip);
	const bool is_bpf = !state->regs && !unwind_error(state) && is_bpf_text_address(state->ip);

	/* The frame is on the caller's stack, which the unwinder only checks in this step. */
	unwind_next_frame(state);
	/* The unwinder doubts a frame pointer, but BPF's code has one wherever it calls. */
	if (is_bpf && !unwind_done(state))
		state->error = false;
	if (wrapped && !on_stack(&state->stack_info, frame, sizeof(*frame)))
		state->error = true;

	return wrapped && !unwind_error(state) ? frame : NULL;
}

static void abandon(struct adelie_frame *frame)
{
	/* A task can come here more than once on its way out. */
	const unsigned long generation = xchg(&frame->generation, 0);

	if (!generation)
		return;
	adelie_count_out(generation % ADELIE_MAX_GENERATIONS);
	if (frame->stack)
		adelie_orphan_stack(adelie_stack_of(frame->stack));
}

/* The trampoline will not follow the %rbp that a function has given back. */
asmlinkage void adelie_frame_is_forged(void)
{
	pr_crit("adelie: a module's function has returned with an overwritten frame pointer\n");
}

/*
 * The current task will never return. Finding its calls by unwinding keeps the
 * cost of that away from the trampoline.
 */
void adelie_abandon_calls(void)
{
	struct adelie_frame *frame, *switched = NULL;
	struct unwind_state state;

	unwind_start(&state, current, NULL, NULL);
	while (!unwind_done(&state) && !unwind_error(&state)) {
		if (state.stack_info.type == STACK_TYPE_ADELIE_TASK)
			switched = (struct adelie_frame *)state.stack_info.next_sp - 1;

		frame = adelie_unwind_next(&state);
		if (frame)
			abandon(frame);
	}

	/* An overwritten return slot ends the walk early, but a pooled stack knows its call. */
	if (switched)
		abandon(switched);
}
