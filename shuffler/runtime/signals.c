// SPDX-License-Identifier: GPL-2.0-only
/*
 * The kernel has the gate as every handler, and the program's own are kept here.
 * SIGSEGV always arrives, whatever the program has asked for, since it may not be the program's.
 */
#include <linux/fcntl.h>

#include "runtime.h"

#define CRASHES (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGABRT))
#define FAULT BIT(SIGSEGV)
#define MOVE_STACK_BYTES (64 << 10)

static struct sigaction actions[MOVE_SIGNAL];

u64 set_mask(u64 mask)
{
	u64 old = 0;

	must(rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof(mask));
	return old;
}

/* The program's mask is about to be this one. */
u64 kernel_mask(u64 mask)
{
	this_thread()->blocks_faults = mask & FAULT;
	return mask & ~(FAULT | BIT(MOVE_SIGNAL));
}

/* A handler of the program's could fork, or never return. Returns the program's mask. */
u64 hold_signals(void)
{
	return set_mask(~BIT(MOVE_SIGNAL)) | this_thread()->blocks_faults;
}

void release_signals(u64 mask)
{
	set_mask(kernel_mask(mask));
}

long change_mask(int how, const u64 *mask, u64 *old, size_t size)
{
	struct thread *thread = this_thread();
	u64 blocked = thread->blocks_faults, given;
	long error;

	if (size != sizeof(*mask))
		return -EINVAL;
	if (mask && !try_peek(mask, &given))
		return -EFAULT;
	if (mask && how == SIG_UNBLOCK)
		thread->blocks_faults &= ~given;
	else if (mask && (how == SIG_BLOCK || how == SIG_SETMASK))
		given = kernel_mask(how == SIG_BLOCK ? given | blocked : given);
	error = wait_in(__NR_rt_sigprocmask, how, mask ? (long)&given : 0, (long)old, size, 0, 0);
	if (!error && old)
		*old |= blocked;
	return error;
}

static bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static bool is_watched(u64 signal, const struct sigaction *action)
{
	if (signal == SIGSEGV && !this_thread()->in_vfork)
		return true;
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

static struct sigaction kernel_action(u64 signal, struct sigaction action)
{
	if (!has_handler(&action) && !is_watched(signal, &action))
		return action;
	if (!has_handler(&action))
		action.sa_flags = SA_RESTART | SA_ONSTACK;
	if (signal == SIGSEGV && !this_thread()->in_vfork)
		action.sa_flags &= ~SA_RESETHAND;
	return through_gate(action);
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
		if (copy_checked(&wanted, action, sizeof(wanted)))
			return -EFAULT;
		given = kernel_action(signal, wanted);
		if (given.sa_handler != wanted.sa_handler && !this_thread()->in_vfork)
			actions[signal] = wanted;
	}
	error = sys(rt_sigaction, signal, action ? &given : NULL, &before, sizeof(sigset_t));
	if (error || !old)
		return error;
	return copy_checked(old, (u64)before.sa_handler == GATE(gate_signal) ? &stored : &before,
			    sizeof(*old));
}

/* The next program inherits that SIGSEGV is blocked or ignored, so the kernel has to know. */
long execute_file(long file, const char *path, char **argv, char **envp, int flags)
{
	struct sigaction ignored = { .sa_handler = SIG_IGN }, action = {}, ours;
	u64 blocked = this_thread()->blocks_faults;
	long error;

	set_action(SIGSEGV, NULL, &action);
	if (action.sa_handler == SIG_IGN)
		must(rt_sigaction, SIGSEGV, &ignored, &ours, sizeof(sigset_t));
	must(rt_sigprocmask, SIG_BLOCK, &blocked, NULL, sizeof(blocked));
	if (file == AT_FDCWD && !flags)
		error = wait_in(__NR_execve, (long)path, (long)argv, (long)envp, 0, 0, 0);
	else
		error = wait_in(__NR_execveat, file, (long)path, (long)argv, (long)envp, flags, 0);
	must(rt_sigprocmask, SIG_UNBLOCK, &blocked, NULL, sizeof(blocked));
	if (action.sa_handler == SIG_IGN)
		must(rt_sigaction, SIGSEGV, &ours, NULL, sizeof(sigset_t));
	return error;
}

/* An outgrown stack stays mapped, since the thread may be on it. */
static stack_t own_signal_stack(struct thread *thread, stack_t wanted)
{
	size_t size = ROUND_UP(wanted.ss_size + MOVE_STACK_BYTES, MOVE_STACK_BYTES);

	if (size > thread->own_stack.ss_size) {
		thread->own_stack = (stack_t){ allocate(size), 0, size };
		must(mprotect, thread->own_stack.ss_sp, PAGE, PROT_NONE);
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
	stack_t wanted = {}, given, before = {};
	long error;

	if (stack && copy_checked(&wanted, stack, sizeof(wanted)))
		return -EFAULT;
	given = wanted;
	if (wanted.ss_size >= MINSIGSTKSZ && !(wanted.ss_flags & SS_DISABLE))
		given = own_signal_stack(thread, wanted);
	error = sys(sigaltstack, stack ? &given : NULL, &before);
	if (error)
		return error;
	if (before.ss_sp) {
		before.ss_sp = thread->signal_stack.ss_sp;
		before.ss_size = thread->signal_stack.ss_size;
	}
	if (stack && !thread->in_vfork)
		thread->signal_stack = wanted;
	return old ? copy_checked(old, &before, sizeof(before)) : 0;
}

void set_up_signals(void)
{
	struct sigaction action = through_gate((struct sigaction){ .sa_flags = SA_RESTART | SA_ONSTACK });

	action.sa_mask = ~0UL;
	must(rt_sigaction, MOVE_SIGNAL, &action, NULL, sizeof(sigset_t));
	for (u64 signal = 1; signal < MOVE_SIGNAL; signal++) {
		if ((BIT(signal) & CRASHES) && !set_action(signal, NULL, &action) &&
		    is_watched(signal, &action))
			set_action(signal, &action, NULL);
	}
	release_signals(set_mask(~0UL));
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

	thread->context = *context;
	thread->context.uc_mcontext.rip = resume_address(context->uc_mcontext.rip);
	context->uc_mcontext.rip = 0;
	return_from_signal(&thread->context, context);
}

static void crash(const siginfo_t *info, struct ucontext *context)
{
	struct sigaction fatal = {};
	int signal = info->si_signo;

	if (settings.backtrace) {
		say("signal %d, in code that `addr2line -f -e FILE ADDRESS` names:", (u64)signal);
		print_backtrace((u64 *)context - 1, 0);
	}
	must(rt_sigaction, signal, &fatal, NULL, sizeof(sigset_t));
	/* A bad access is made again, and so a core file has its address. */
	if (signal != SIGSEGV || info->si_code <= 0 || info->si_code == SI_KERNEL)
		must(tgkill, sys(getpid, 0), sys(gettid, 0), signal);
}

/* A SIGSEGV that was sent has to wait. So the kernel blocks it after all, and gets it back. */
static void postpone(siginfo_t *info, struct ucontext *context)
{
	long process = sys(getpid, 0);

	if (!(context->uc_sigmask & BIT(MOVE_SIGNAL)))
		this_thread()->blocks_faults = 0;
	context->uc_sigmask |= FAULT;
	if (info->si_code == SI_TKILL)
		must(rt_tgsigqueueinfo, process, sys(gettid, 0), SIGSEGV, info);
	else if (sys(rt_sigqueueinfo, process, SIGSEGV, info))	/* Only the first thread may. */
		must(kill, process, SIGSEGV);
}

/* True if the program's handler is to run. The runtime's own work has MOVE_SIGNAL blocked. */
static bool on_fault(const struct sigaction *action, siginfo_t *info, struct ucontext *context,
		     struct native *native)
{
	bool blocked = this_thread()->blocks_faults, was_sent = info->si_code <= 0;

	if (was_sent && (blocked || (context->uc_sigmask & BIT(MOVE_SIGNAL)))) {
		postpone(info, context);
		return false;
	}
	if (was_sent ? action->sa_handler == SIG_IGN : !examine_fault(info, context, native))
		return false;
	if (blocked || !has_handler(action)) {
		crash(info, context);
		return false;
	}
	if (action->sa_flags & SA_RESETHAND) {
		struct sigaction reset = *action;

		reset.sa_handler = SIG_DFL;
		set_action(SIGSEGV, &reset, NULL);
	}
	return true;
}

/* Stacks are walked with checked reads. */
static void move_on_request(struct thread *thread)
{
	u64 since = stats_clock();

	set_mask(~FAULT);
	move_self(thread);
	set_mask(~0UL);
	count_pause(since);
	give_way(thread);
}

static void deliver(int signal, siginfo_t *info, struct ucontext *context)
{
	const struct sigaction action = actions[signal];
	u64 mask = set_mask(~0UL);
	struct native native = {};

	if (signal == SIGSEGV && !on_fault(&action, info, context, &native))
		return;
	if (has_handler(&action))
		run_handler(action.sa_handler, info, context, mask, &native);
	else
		crash(info, context);
}

void on_signal(int signal, siginfo_t *info, struct ucontext *context)
{
	struct thread *thread = this_thread();
	u64 in_gate = context->uc_mcontext.rip - gate;
	/* The handler, and a move, go through the gate themselves. */
	const bool called = in_gate < GATE(gate_signal) - gate ? in_gate > GATE(gate_syscall) - gate : thread->called;

	thread->called = called;
	rouse_shuffler();
	if (signal != MOVE_SIGNAL)
		deliver(signal, info, context);
	/* Another thread's kill() may have sent it, and then nothing waits for the move. */
	else if (thread->state & ASKED)
		move_on_request(thread);
	thread->called = called;
	leave_handler(context);
}
