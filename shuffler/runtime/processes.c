// SPDX-License-Identifier: GPL-2.0-only
/* New threads and processes, and changes that every thread has to share */
#include <linux/futex.h>
#include <linux/sched.h>

#include "runtime.h"

static u32 lock, running_threads = 1;

static void take_lock(void)
{
	while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE))
		waited(park(futex, &lock, FUTEX_WAIT_PRIVATE, 1));
	rouse_shuffler();
}

static void release_lock(void)
{
	__atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
	must(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

/* The program's own instruction makes the call next, and then both sides run on_after_clone(). */
void before_clone(struct registers *registers, u64 flags, u64 tls)
{
	struct thread *thread = this_thread(), *child;
	bool is_thread = flags & CLONE_THREAD;

	if (thread->in_vfork || is_thread != !!(flags & CLONE_SETTLS) ||
	    (!is_thread && (flags & CLONE_VM) && !(flags & CLONE_VFORK))) {
		say("refused a clone that is not a thread, a fork or a vfork.");
		registers->rax = -EPERM;
		return;
	}

	thread->clone_mask = hold_signals();
	thread->clone_flags = flags;
	if (is_thread) {
		take_lock();
		child = claim_thread();
		release_lock();
		if (!child) {
			release_signals(thread->clone_mask);
			registers->rax = -EAGAIN;
			return;
		}
		child->clone_mask = thread->clone_mask;
		child->clone_flags = flags;
		child->revealed_count = 0;
		child->bottom = NULL;
		child->keeps_stack = false;
		child->trimmed = 0;
		child->walk_ns = 0;
		child->knows_sites = false;
		*(struct thread **)(tls + TCB_THREAD) = thread->child = child;
		__atomic_fetch_add(&running_threads, 1, __ATOMIC_RELAXED);
	} else if (!(flags & CLONE_VM)) {
		take_lock();
		stop_shuffler();
	} else {
		thread->outlet = *this_outlet();
		/* Until on_after_clone(), parent and child cannot tell which of them is which. */
		set_mask(~0UL);
	}
	registers->rcx = 1;
}

void on_after_clone(struct registers *registers)
{
	struct thread *thread = this_thread();
	long result = registers->rax;

	registers->rcx = 0;
	if (!(thread->clone_flags & CLONE_VM)) {
		if (!result) {
			running_threads = 1;
			forget_other_threads();
			forget_writers();
		}
		start_shuffler();
		release_lock();
	} else if (!(thread->clone_flags & CLONE_THREAD)) {
		/* The parent is suspended, and holds its generation for the child. */
		thread->in_vfork = !result;
	} else if (!result) {
		thread->tid = must(gettid, 0);
		__asm__ volatile("rdgsbase %0" : "=r" (thread->gs));
		thread->generation = generation_of(thread->gs);
		__atomic_store_n(&thread->state, 0, __ATOMIC_RELEASE);
	} else if (result < 0) {
		thread->child->state = FREE;
		__atomic_fetch_sub(&running_threads, 1, __ATOMIC_RELAXED);
	}
	release_signals(thread->clone_mask);
}

/* No other thread forks, or pauses it too, until it is resumed. Returns the program's mask. */
u64 pause_shuffling(void)
{
	u64 mask = hold_signals();

	take_lock();
	stop_shuffler();
	return mask;
}

void resume_shuffling(u64 mask)
{
	start_shuffler();
	release_lock();
	release_signals(mask);
}

/*
 * Credentials, namespaces and sandboxes belong to a thread, and the program does
 * not know of ours. So it is started again, from a thread that has made the change.
 */
long without_shuffler(struct registers *registers)
{
	const u64 *a = registers->arguments;
	bool sets_filter = examine_filter(registers);
	u64 mask = pause_shuffling();
	long result = sys6(registers->rax, a[0], a[1], a[2], a[3], a[4], a[5]);

	/* A filter with a listener may keep a call waiting until the program answers. */
	if (sets_filter && !result)
		try_shuffler();
	resume_shuffling(mask);
	return result;
}

/* The shuffling thread must not keep the process alive. */
void exit_thread(long status)
{
	if (!__atomic_sub_fetch(&running_threads, 1, __ATOMIC_RELAXED)) {
		print_stats();
		sys(exit_group, status);
	}
	set_mask(~0UL);
	leave_thread(this_thread(), status);
}
