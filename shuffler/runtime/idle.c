// SPDX-License-Identifier: GPL-2.0-only
/*
 * A layout that no thread has run in can have leaked only if something else has read the process's
 * memory. A debugger could write it as well. The kernel reads it for a call that is still going on,
 * such as a long write(), and for work that has been queued. Where neither can be, the layout stays.
 */
#include "runtime.h"

static bool has_queued_work;

void note_call(u64 number, const u64 *arguments)
{
	enum { SOL_SOCKET = 1, SO_ZEROCOPY = 60 };

	if (number == __NR_io_uring_setup || number == __NR_io_uring_enter || number == __NR_io_setup ||
	    number == __NR_vmsplice ||
	    (number == __NR_setsockopt && arguments[1] == SOL_SOCKET && arguments[2] == SO_ZEROCOPY))
		has_queued_work = true;
}

static bool only_waits(u32 call)
{
	switch (call) {
	case __NR_epoll_wait: case __NR_epoll_pwait: case __NR_epoll_pwait2:
	case __NR_poll: case __NR_ppoll: case __NR_select: case __NR_pselect6:
	case __NR_read: case __NR_readv: case __NR_recvfrom: case __NR_recvmsg:
	case __NR_accept: case __NR_accept4: case __NR_wait4: case __NR_waitid:
	case __NR_futex: case __NR_nanosleep: case __NR_clock_nanosleep:
	case __NR_pause: case __NR_rt_sigsuspend: case __NR_rt_sigtimedwait:
		return true;
	}
	return false;
}

/* Since the last time that this was asked, which was before the present layout was made */
bool has_been_idle(struct thread *threads, u32 count)
{
	bool idle = !has_queued_work;

	for (struct thread *thread = threads; thread < threads + count; thread++) {
		bool has_run = __atomic_exchange_n(&thread->has_run, false, __ATOMIC_SEQ_CST);
		u32 state = __atomic_load_n(&thread->state, __ATOMIC_SEQ_CST);

		/* It will get to see the next layout too. */
		if (state != FREE && (state != PARKED || !only_waits(thread->call)))
			thread->has_run = has_run = true;
		idle &= !has_run;
	}
	return idle;
}
