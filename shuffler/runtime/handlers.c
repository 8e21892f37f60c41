// SPDX-License-Identifier: GPL-2.0-only
/*
 * Run a handler of the program's. It gets a copy of the context, with original
 * addresses. The kernel's frame keeps the true one, encrypted, and moves with the stack.
 */
#include "walk.h"

#define HAS_CODE_ADDRESS \
	(BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGSEGV) | BIT(SIGSYS))
#define MAX_INSTRUCTION_BYTES	15

/* Where the program would be natively */
struct view {
	u64 address;
	/* The return address of a call that would have been made, but has not */
	u64 returns_to;
	u64 sp;
	bool in_program;
	/* The registers that a function has to keep are then these. */
	bool in_hook;
	u64 bp, *bx, *r12_to_r15;
};

/* glibc cancels a thread only if its system call has yet to be made, or is to be made again. */
static bool has_called(const struct walk *hook)
{
	return hook->interrupted ? original_of(hook) >= (u64)hook_syscall_done : this_thread()->called;
}

/* The runtime was interrupted. Its outermost frame is a hook's, unless the program called the vDSO. */
static struct view view_from_runtime(struct ucontext *context)
{
	const u64 rip = context->uc_mcontext.rip;
	struct walk walk = walk_from((u64 *)context - 1, 0), hook = {};
	struct view view = { .sp = context->uc_mcontext.rsp };
	struct place place;

	for (; read_slot(&walk) && !in_program(&walk) && !is_last(&walk); step(&walk))
		hook = walk;
	forget(walk.address);
	forget(hook.address);
	if (!in_program(&walk)) {
		view.address = locate(walk.generation, rip, &place) ? original_address(place) :
			       rip - gate < PAGE ? 0 : rip;
		return view;
	}
	view.address = original_of(&walk);
	if (!(walk.row->flags & ROW_AFTER_HOOK) || !hook.row)
		return view;

	view.sp = (u64)(walk.slot + 1 + walk.row->lowered);
	/* The hook's own instructions change no register that a function has to keep, but for rbp. */
	if (hook.interrupted) {
		view.bx = (u64 *)&hook.registers->rbx;
		view.r12_to_r15 = (u64 *)&hook.registers->r12;
	} else {
		view.bx = &((struct registers *)(walk.slot + 1) - 1)->rbx;
		view.r12_to_r15 = view.bx + 1;
	}
	if (original_of(&hook) - (u64)hook_syscall < (u64)hook_after_clone - (u64)hook_syscall &&
	    !has_called(&hook))
		view.address -= SYSCALL_BYTES;
	view.bp = walk.bp;
	view.in_hook = true;
	return view;
}

static struct view view_of(struct ucontext *context, const struct native *native)
{
	const struct sigcontext *saved = &context->uc_mcontext;
	struct place place;

	if (native->went_astray)
		return (struct view){ native->address, native->returns_to, saved->rsp + native->lowered, true };
	if (locate(this_thread()->generation, saved->rip, &place) && place.object != &objects[RUNTIME]) {
		const struct row *row = row_at(place);

		return (struct view){ original_address(place), row->caller ? place.object->base + row->caller : 0,
				      saved->rsp + 8 * row->lowered, true };
	}
	return view_from_runtime(context);
}

static void show_kept(const struct view *view, struct sigcontext *shown)
{
	shown->rbp = view->bp;
	shown->rbx = *view->bx;
	memcpy(&shown->r12, view->r12_to_r15, 4 * sizeof(u64));
}

/* What the handler has changed is for the program. The runtime goes on with its own. */
static void take_kept(const struct view *view, struct sigcontext *shown, const struct sigcontext *saved)
{
	*view->bx = shown->rbx;
	memcpy(view->r12_to_r15, &shown->r12, 4 * sizeof(u64));
	shown->rbp = saved->rbp;
	shown->rbx = saved->rbx;
	memcpy(&shown->r12, &saved->r12, 4 * sizeof(u64));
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
	/* It skips the instruction. To go anywhere at all would make every gadget reachable. */
	if (view->in_program && to - view->address <= MAX_INSTRUCTION_BYTES &&
	    object_with_code(to) && !jump_target(generation, to) && find_instruction(to, &back))
		return address_of(generation, back);
	if (!object_with_code(to) || !jump_target(generation, to)) {
		say("a signal handler computes where to resume, which cannot be shuffled. It interrupted:");
		stop_in(context);
	}
	/* Only a function's start can do without the registers that the runtime has saved. */
	if (!view->in_program && !view->in_hook && !is_callable(generation, to) && wanted->rsp == (u64)(slot + 1)) {
		say("a signal handler resumes elsewhere than in the vDSO, which cannot be shuffled. It interrupted:");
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
	u64 *slot = (u64 *)view.sp - 1;
	struct ucontext copy;
	struct sigcontext *shown = &copy.uc_mcontext;

	show_originals(info->si_signo, info, saved, view.address);
	saved->rip ^= encrypts ? thread->generation->key : 0;
	copy = *context;
	copy.uc_sigmask |= thread->blocks_faults;
	copy.uc_flags |= view.in_program || view.in_hook ? UC_IS_NATIVE : 0;
	shown->rip = view.address;
	shown->rsp = view.sp - pushed;
	if (native->lowered)
		shown->r11 = ((u64 *)saved->rsp)[1];
	if (view.in_hook)
		show_kept(&view, shown);
	/* The caller made a call, so it keeps nothing in its red zone. */
	if (pushed)
		*slot = view.returns_to;

	release_signals(mask | thread->blocks_faults);
	call_handler(info->si_signo, info, &copy, handler);
	set_mask(~0UL);

	thread->vdso_sp = vdso_sp;
	if (shown->rip == view.address) {
		shown->rip = saved->rip ^ (encrypts ? thread->generation->key : 0);
		shown->rsp += saved->rsp - (view.sp - pushed);
		shown->r11 = native->lowered ? saved->r11 : shown->r11;
		if (view.in_hook)
			take_kept(&view, shown, saved);
	} else {
		shown->rip = redirect(&view, slot, shown, context);
	}
	copy.uc_flags = context->uc_flags;
	*context = copy;
	context->uc_sigmask = kernel_mask(context->uc_sigmask);
	forget(shown->rip);
}
