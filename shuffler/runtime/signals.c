// SPDX-License-Identifier: GPL-2.0-only
/* The kernel has the gate as every handler, and the program's own are kept here. */
#include "runtime.h"

#define CRASHES (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGABRT))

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
	action.sa_flags |= SA_RESTORER;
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

void set_up_signals(void)
{
	struct sigaction action = through_gate((struct sigaction){ .sa_flags = SA_RESTART });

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
		void (*handler)(int, siginfo_t *, void *) = (void *)actions[signal].sa_handler;
		/* Another handler would let the thread move, and the key change. */
		u64 mask = set_mask(~0UL);

		context->uc_mcontext.rip ^= thread->generation->key;
		set_mask(mask & ~BIT(MOVE_SIGNAL));
		handler(signal, info, context);
		set_mask(~0UL);
	} else {
		crash(signal, context);
	}
	leave_handler(context);
}
