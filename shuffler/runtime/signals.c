// SPDX-License-Identifier: GPL-2.0-only
/* The kernel has the gate as every handler, and the program's own are kept here. */
#include "runtime.h"

#define CRASHES (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGABRT))
#define MOVE_STACK_BYTES (64 << 10)

static struct sigaction actions[MOVE_SIGNAL];

u64 set_mask(u64 mask)
{
	u64 old = 0;

	sys(rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof(mask));
	return old;
}

static bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static bool is_watched(u64 signal, const struct sigaction *action)
{
	return settings.backtrace && (BIT(signal) & CRASHES) && action->sa_handler == SIG_DFL;
}

static struct sigaction through_gate(struct sigaction action)
{
	action.sa_handler = (__sighandler_t)GATE(gate_signal);
	action.sa_restorer = (__sigrestore_t)GATE(gate_restorer);
	action.sa_flags |= SA_RESTORER | SA_SIGINFO;
	action.sa_mask |= BIT(MOVE_SIGNAL);
	return action;
}

/* A child of vfork has handlers of its own, in memory that it shares. */
long set_action(u64 signal, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction wanted = {}, given = {}, before = {}, stored;
	long error;

	if (signal - 1 >= MOVE_SIGNAL - 1)
		return -EINVAL;
	stored = actions[signal];
	if (action) {
		wanted = *action;
		given = has_handler(action) || is_watched(signal, action) ? through_gate(wanted) : wanted;
		if (given.sa_handler != wanted.sa_handler && !this_thread()->in_vfork)
			actions[signal] = wanted;
	}
	error = sys(rt_sigaction, signal, action ? &given : NULL, &before, sizeof(sigset_t));
	if (!error && old)
		*old = (u64)before.sa_handler == GATE(gate_signal) ? stored : before;
	return error;
}

/* An outgrown stack stays mapped, since the thread may be on it. */
static stack_t own_signal_stack(struct thread *thread, stack_t wanted)
{
	size_t size = ROUND_UP(wanted.ss_size + MOVE_STACK_BYTES, MOVE_STACK_BYTES);

	if (size > thread->own_stack.ss_size) {
		thread->own_stack = (stack_t){ allocate(size), 0, size };
		sys(mprotect, thread->own_stack.ss_sp, PAGE, PROT_NONE);
	}
	thread->own_stack.ss_flags = wanted.ss_flags;
	return thread->own_stack;
}

/*
 * A thread with a signal stack is moved there, so that it can still recover from an
 * overflow. The program's may be small, shared or freed, so the kernel gets one of ours.
 */
long set_signal_stack(const stack_t *stack, stack_t *old)
{
	struct thread *thread = this_thread();
	stack_t wanted = stack ? *stack : (stack_t){}, given = wanted, before = {};
	long error;

	if (wanted.ss_size >= MINSIGSTKSZ && !(wanted.ss_flags & SS_DISABLE))
		given = own_signal_stack(thread, wanted);
	error = sys(sigaltstack, stack ? &given : NULL, &before);
	if (error)
		return error;
	if (before.ss_sp) {
		before.ss_sp = thread->signal_stack.ss_sp;
		before.ss_size = thread->signal_stack.ss_size;
	}
	if (old)
		*old = before;
	if (stack && !thread->in_vfork)
		thread->signal_stack = wanted;
	return 0;
}

void set_up_signals(void)
{
	struct sigaction action = through_gate((struct sigaction){ .sa_flags = SA_RESTART | SA_ONSTACK });

	action.sa_mask = ~0UL;
	sys(rt_sigaction, MOVE_SIGNAL, &action, NULL, sizeof(sigset_t));
	set_mask(set_mask(~0UL) & ~BIT(MOVE_SIGNAL));
	for (u64 signal = 1; settings.backtrace && signal < MOVE_SIGNAL; signal++) {
		if (!set_action(signal, NULL, &action) && is_watched(signal, &action))
			set_action(signal, &action, NULL);
	}
}

/* The gate has to start over, since the thread is no longer parked, and may have moved. */
static u64 resume_address(u64 address)
{
	if (address - gate >= GATE(gate_restorer) - gate)
		return address;
	return address <= GATE(gate_syscall) ? GATE(gate_park) :
	       address < GATE(gate_signal) ? GATE(gate_resume) : GATE(gate_signal);
}

/* Every signal is blocked. The frame would keep the plain address, so the kernel gets a copy. */
static _Noreturn void leave_handler(struct ucontext *context)
{
	struct thread *thread = this_thread();
	u64 address = context->uc_mcontext.rip;

	if ((int64_t)address < 0)
		address ^= thread->generation->key;
	else if (in_arena(address))	/* The handler has chosen where to go on. */
		address = jump_target(thread->generation, address);
	thread->context = *context;
	thread->context.uc_mcontext.rip = resume_address(address);
	context->uc_mcontext.rip = 0;
	return_from_signal(&thread->context, context);
}

static void crash(int signal, struct ucontext *context)
{
	struct sigaction fatal = {};

	say("signal %d, in code that `addr2line -f -e FILE ADDRESS` names:", (u64)signal);
	print_backtrace((u64 *)context - 1, 0);
	sys(rt_sigaction, signal, &fatal, NULL, sizeof(sigset_t));
	sys(tgkill, sys(getpid, 0), sys(gettid, 0), signal);
}

/* A name for the encrypted place of an interruption, which stays the same as the code moves */
static u64 place_of(const struct ucontext *context)
{
	const struct generation *generation = this_thread()->generation;
	struct place place;

	if (!locate(generation, context->uc_mcontext.rip ^ generation->key, &place))
		return 0;
	return (u64)(place.object->first_unit + place.unit + 1) << 32 | place.offset;
}

/* If it interrupted a function's copy in a caller, the original address that it would return to */
static u64 omitted_return(const struct ucontext *context)
{
	struct place place;

	if (!locate(this_thread()->generation, context->uc_mcontext.rip, &place) ||
	    !row_at(place)->caller)
		return 0;
	return place.object->base + row_at(place)->caller;
}

/* The caller made a call, so it keeps nothing in its red zone. */
static void push_return(struct ucontext *context, u64 original)
{
	const struct generation *generation = this_thread()->generation;
	struct place place;

	if (!find_return_site(original, &place))
		return;
	context->uc_mcontext.rsp -= 8;
	*(u64 *)context->uc_mcontext.rsp = address_of(generation, place) ^ generation->key;
}

static void run_handler(int signal, siginfo_t *info, struct ucontext *context)
{
	void (*handler)(int, siginfo_t *, void *) = (void *)actions[signal].sa_handler;
	struct thread *thread = this_thread();
	/* Another handler would let the thread move, and the key change. */
	u64 mask = set_mask(~0UL), vdso_sp = thread->vdso_sp, place;
	u64 omitted = omitted_return(context), sp = context->uc_mcontext.rsp;

	context->uc_mcontext.rip ^= thread->generation->key;
	place = place_of(context);
	set_mask(mask & ~BIT(MOVE_SIGNAL));
	handler(signal, info, context);
	set_mask(~0UL);

	thread->vdso_sp = vdso_sp;
	if (!in_arena(context->uc_mcontext.rip) && place_of(context) != place)
		die("a signal handler computes where to resume, which cannot be shuffled.");
	/* Wherever the handler sends the thread, the code there expects that the call was made. */
	if (omitted && in_arena(context->uc_mcontext.rip) && context->uc_mcontext.rsp == sp)
		push_return(context, omitted);
}

void on_signal(int signal, siginfo_t *info, struct ucontext *context)
{
	struct thread *thread = this_thread();

	if (signal == MOVE_SIGNAL) {
		/* Another thread's kill() may have sent it, and then nothing waits for the move. */
		if (thread->state & ASKED) {
			u64 since = stats_clock();

			move_self(thread);
			count_pause(since);
			__atomic_fetch_and(&thread->state, ~ASKED, __ATOMIC_RELEASE);
		}
	} else if (has_handler(&actions[signal])) {
		run_handler(signal, info, context);
	} else {
		crash(signal, context);
	}
	leave_handler(context);
}
