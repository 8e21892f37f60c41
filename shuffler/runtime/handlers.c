// SPDX-License-Identifier: GPL-2.0-only
/*
 * Run a handler of the program's. It gets a copy of the context, with original
 * addresses. The kernel's frame keeps the true one, encrypted, and moves with the stack.
 */
#include "runtime.h"

#define HAS_CODE_ADDRESS \
	(BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGSEGV) | BIT(SIGSYS))

/* Where the program would be natively */
struct view {
	u64 address;
	/* The return address of a call that would have been made, but has not */
	u64 returns_to;
	bool in_program;	/* and not in the runtime, with the runtime's registers */
};

static struct view view_of(struct ucontext *context, const struct native *native)
{
	struct place place;

	if (native->went_astray)
		return (struct view){ native->address, native->returns_to, true };
	if (locate(this_thread()->generation, context->uc_mcontext.rip, &place) &&
	    place.object != &objects[RUNTIME]) {
		u32 caller = row_at(place)->caller;

		return (struct view){ original_address(place), caller ? place.object->base + caller : 0, true };
	}
	return (struct view){ place_in_program(context) };
}

static void show_originals(int signal, siginfo_t *info, struct sigcontext *saved, u64 original)
{
	struct place place;

	/* si_call_addr is in the same place. */
	if (info->si_code > 0 && (BIT(signal) & HAS_CODE_ADDRESS) && (u64)info->si_addr == saved->rip)
		info->si_addr = (void *)original;
	if (saved->fpstate && locate(this_thread()->generation, saved->fpstate->rip, &place))
		saved->fpstate->rip = original_address(place);
}

/* The handler has chosen where to go on. @slot is where it saw the view's return address. */
static u64 redirect(const struct view *view, u64 *slot, const struct sigcontext *wanted,
		    struct ucontext *context)
{
	const struct generation *generation = this_thread()->generation;
	u64 to = wanted->rip;
	struct place back;

	if (view->returns_to && find_return_site(view->returns_to, &back)) {
		if (to == view->returns_to)
			return address_of(generation, back);
		if (*slot == view->returns_to)
			*slot = address_of(generation, back) ^ generation->key;
	}
	if (!object_with_code(to) || !jump_target(generation, to)) {
		say("a signal handler computes where to resume, which cannot be shuffled. It interrupted:");
		stop_in(context);
	}
	/* Only a function's start can do without the registers that the runtime has saved. */
	if (!view->in_program && !is_callable(generation, to) && wanted->rsp == (u64)(slot + 1)) {
		say("a signal handler resumes elsewhere than in its system call, which cannot be shuffled. It interrupted:");
		stop_in(context);
	}
	return jump_target(generation, to);
}

/* Every signal is blocked before and after, or the thread could move and the key change. */
void run_handler(__sighandler_t handler, siginfo_t *info, struct ucontext *context, u64 mask,
		 const struct native *native)
{
	struct thread *thread = this_thread();
	struct sigcontext *saved = &context->uc_mcontext;
	const struct view view = view_of(context, native);
	const u64 vdso_sp = thread->vdso_sp, pushed = view.returns_to ? 8 : 0;
	const bool encrypts = (int64_t)saved->rip >= 0;
	u64 *slot = (u64 *)(saved->rsp + native->lowered) - 1;
	/* To the C library, the mask takes 128 bytes. */
	struct {
		struct ucontext context;
		char rest_of_mask[120];
	} copy;
	struct sigcontext *shown = &copy.context.uc_mcontext;

	show_originals(info->si_signo, info, saved, view.address);
	saved->rip ^= encrypts ? thread->generation->key : 0;
	copy.context = *context;
	copy.context.uc_sigmask |= thread->blocks_faults;
	shown->rip = view.address;
	shown->rsp += native->lowered - pushed;
	if (native->lowered)
		shown->r11 = ((u64 *)saved->rsp)[1];
	/* The caller made a call, so it keeps nothing in its red zone. */
	if (pushed)
		*slot = view.returns_to;

	release_signals(mask | thread->blocks_faults);
	((void (*)(int, siginfo_t *, void *))handler)(info->si_signo, info, &copy.context);
	set_mask(~0UL);

	thread->vdso_sp = vdso_sp;
	if (shown->rip == view.address) {
		shown->rip = saved->rip ^ (encrypts ? thread->generation->key : 0);
		shown->rsp -= native->lowered - pushed;
		shown->r11 = native->lowered ? saved->r11 : shown->r11;
	} else {
		shown->rip = redirect(&view, slot, shown, context);
	}
	*context = copy.context;
	context->uc_sigmask = kernel_mask(context->uc_sigmask);
	forget(shown->rip);
}
