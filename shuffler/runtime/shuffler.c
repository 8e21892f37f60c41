// SPDX-License-Identifier: GPL-2.0-only
/*
 * The shuffling thread. Each period it makes a generation, has every thread move
 * there, and erases the old one.
 */
#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/time.h>

#include "runtime.h"

#define STACK_BYTES	(64 << 10)
#define RETRY_NS	20000
#define BRIEF_NS	4000000

bool has_threads;
u64 this_process;

static struct thread *threads, self;
static u32 thread_count, tid;
/* The word that the shuffling thread sleeps on */
static enum { GOING, DOZING, STOPPING } mood;
static u64 deadline;
static char *stack;
/* Odd while the shuffling thread has to be alive */
static u32 epoch;
static bool ended_well = true;

/* The generation before the newest, until no thread is left in it */
static struct leaving {
	struct generation *generation;
	u64 waited;
	bool reported;
} leaving;

/* One thread at a time may call this. */
struct thread *claim_thread(void)
{
	for (u32 i = 0; i < MAX_THREADS; i++) {
		if (i == thread_count) {
			threads[i].state = STARTING;
			__atomic_store_n(&thread_count, i + 1, __ATOMIC_SEQ_CST);
			return &threads[i];
		}
		if (__sync_bool_compare_and_swap(&threads[i].state, FREE, STARTING))
			return &threads[i];
	}
	return NULL;
}

/* The process starts with the calling thread alone, and shuffles as soon as it can. */
void forget_other_threads(void)
{
	for (u32 i = 0; i < thread_count; i++)
		threads[i].state = &threads[i] == this_thread() ? 0 : FREE;
	this_thread()->has_run = true;
	this_process = this_thread()->tid = must(getpid, 0);
	reset_pace();
	deadline = read_clock(CLOCK_MONOTONIC);
	reset_stats();
}

void set_up_threads(void)
{
	/* Until the C library has set up its own */
	static u64 tcb[TCB_THREAD / 8 + 1];
	struct thread *first;

	threads = allocate(MAX_THREADS * sizeof(*threads));
	stack = allocate(STACK_BYTES);
	first = claim_thread();
	first->generation = newest;
	first->gs = newest->gs;
	tcb[TCB_THREAD / 8] = (u64)first;
	must(arch_prctl, ARCH_SET_FS, tcb);
	has_threads = true;
	forget_other_threads();
	deadline += settings.period_ns;
}

/* However deep its stack is, a thread gets as long to run as its last walk took. */
static bool is_resting(const struct thread *thread)
{
	return thread->walk_ns && read_clock(CLOCK_MONOTONIC) - thread->walked_at < 2 * thread->walk_ns;
}

/* If it is running */
static void ask(struct thread *thread)
{
	long error;

	if (__atomic_load_n(&thread->state, __ATOMIC_RELAXED))
		return;
	thread->asked_at = read_clock(CLOCK_MONOTONIC);
	if (!__sync_bool_compare_and_swap(&thread->state, 0, ASKED))
		return;
	error = sys(tgkill, this_process, thread->tid, MOVE_SIGNAL);
	if (error == -EAGAIN)
		die("a thread cannot be signalled. Raise `ulimit -i`.");
	succeed("tgkill", error == -ESRCH ? 0 : error);
}

bool another_is_asked(const struct thread *thread)
{
	for (u32 i = 0; i < __atomic_load_n(&thread_count, __ATOMIC_RELAXED); i++) {
		if (&threads[i] != thread && (__atomic_load_n(&threads[i].state, __ATOMIC_RELAXED) & ASKED))
			return true;
	}
	return false;
}

/*
 * A thread cannot move while it unwinds, switches stacks or reads a return address, and it may do
 * little else. So it moves before.
 */
void on_catch_up(struct registers *registers)
{
	struct thread *thread = this_thread();

	if (thread->generation != newest && !thread->in_vfork && !is_resting(thread))
		ask(thread);
}

/* True if the thread was already out of the old generation, or is not in use. */
static bool nudge(struct thread *thread)
{
	u32 state = __atomic_load_n(&thread->state, __ATOMIC_ACQUIRE);

	/* A thread that has been asked may have moved its stack, but not yet itself. */
	if (state & (ASKED | STARTING))
		return false;
	if (state == FREE)
		return true;
	/* It may have asked itself since. */
	if (__atomic_load_n(&thread->generation, __ATOMIC_ACQUIRE) == newest)
		return !(__atomic_load_n(&thread->state, __ATOMIC_ACQUIRE) & ASKED);

	if (is_resting(thread))
		return false;
	if (__sync_bool_compare_and_swap(&thread->state, PARKED, PARKED | BORROWED)) {
		move_stack(thread);
		__atomic_fetch_and(&thread->state, ~BORROWED, __ATOMIC_RELEASE);
	} else {
		ask(thread);
	}
	return false;
}

/*
 * A whole pass has to find nothing to do. A thread that starts another has it
 * listed as STARTING before it can move itself.
 */
static bool nudge_all(void)
{
	bool done = true;

	for (u32 i = 0; i < __atomic_load_n(&thread_count, __ATOMIC_SEQ_CST); i++)
		done &= nudge(&threads[i]);
	return done;
}

static bool is_stopping(void)
{
	return __atomic_load_n(&mood, __ATOMIC_ACQUIRE) == STOPPING;
}

/*
 * Whoever stops this thread may be the one that cannot move. So a shuffle that
 * drags on is left unfinished, and the next shuffling thread takes it up.
 */
static void finish_shuffle(void)
{
	u64 last = read_clock(CLOCK_MONOTONIC);

	/* Stacks are walked with checked reads. */
	set_mask(~BIT(SIGSEGV));
	move_self(&self);
	if (self.generation != newest)
		die("the shuffling thread cannot move itself.");

	for (bool first = true; !nudge_all(); first = false) {
		u64 now = read_clock(CLOCK_MONOTONIC);
		/* The whole process may have been stopped, for which no thread is to blame. */
		u64 spent = leaving.waited += now - last < SECOND / 10 ? now - last : SECOND / 10;

		last = now;
		if (spent > SECOND && !leaving.reported) {
			say("shuffling is held up: a thread has stayed where it cannot be moved.");
			leaving.reported = true;
		}
		if (spent > BRIEF_NS && is_stopping())
			return end_giving_way();
		if (!first)
			nap(spent < SECOND / 4 ? RETRY_NS : 50 * RETRY_NS);
	}
	set_mask(~0UL);
	charge(PHASE_STACKS);
	erase_generation(leaving.generation);
	leaving.generation = NULL;
	charge(PHASE_ERASE);
	check_pace();
	end_giving_way();
}

struct generation *leaving_generation(void)
{
	return leaving.generation;
}

static void shuffle(void)
{
	leaving = (struct leaving){ newest };
	__atomic_store_n(&newest, make_generation(), __ATOMIC_SEQ_CST);
	finish_shuffle();
}

/*
 * If the process is idle, sleep until it is not. A thread stops being parked before it looks at
 * the mood, so either has_been_idle() sees that, or the thread sees this.
 */
static bool doze(void)
{
	bool idle;

	__sync_bool_compare_and_swap(&mood, GOING, DOZING);
	idle = has_been_idle(threads, __atomic_load_n(&thread_count, __ATOMIC_SEQ_CST));
	if (idle) {
		waited(sys(futex, &mood, FUTEX_WAIT_PRIVATE, DOZING, 0));
		deadline = read_clock(CLOCK_MONOTONIC) + settings.period_ns;
		reset_pace();
	}
	__sync_bool_compare_and_swap(&mood, DOZING, GOING);
	return idle;
}

/* On each way from the gate to the program's code */
void rouse_shuffler(void)
{
	if (__atomic_load_n(&mood, __ATOMIC_SEQ_CST) == DOZING &&
	    __sync_bool_compare_and_swap(&mood, DOZING, GOING))
		must(futex, &mood, FUTEX_WAKE_PRIVATE, 1);
}

void run_shuffler(void)
{
	restart_charging();
	if (!is_frugal)
		sys(prctl, PR_SET_NAME, "shuffler");
	if (leaving.generation)
		finish_shuffle();
	/* A shuffle that is due comes first, or a program that keeps forking would get none. */
	for (bool stop = leaving.generation; !stop; stop = is_stopping()) {
		struct timespec until = { deadline / SECOND, deadline % SECOND };
		u64 now = read_clock(CLOCK_MONOTONIC);

		/* In another time namespace, the clock may have gone back. */
		if (now < deadline && deadline - now <= settings.period_ns) {
			waited(sys(futex, &mood, FUTEX_WAIT_BITSET_PRIVATE, GOING, &until, 0, ~0U));
			continue;
		}
		deadline += settings.period_ns;
		if (deadline - now > settings.period_ns)
			deadline = now + settings.period_ns;
		if (!doze())
			shuffle();
	}
	ended_well = true;
	must(exit, 0);
}

/* It takes none of the program's signals, and starts in the caller's generation. */
void start_shuffler(void)
{
	static u64 tcb[TCB_THREAD / 8 + 1];
	u64 mask;
	long result;

	if (!settings.period_ns)
		return;
	tcb[TCB_THREAD / 8] = (u64)&self;
	mood = GOING;
	ended_well = false;

	mask = set_mask(~0UL);
	self.generation = this_thread()->generation;
	self.gs = self.generation->gs;
	result = spawn(SHUFFLER_CLONE_FLAGS, stack + STACK_BYTES, &tid, tcb);
	set_mask(mask);
	if (result <= 0)
		die("the shuffling thread cannot start, with error %d. %s", -result,
		    result == -EINVAL ? "Enter the PID namespace before `adelie shuffle`." :
		    result == -EAGAIN ? "Raise `ulimit -u`." : "Allow clone in the sandbox.");
	self.tid = result;
	__atomic_fetch_add(&epoch, 1, __ATOMIC_SEQ_CST);
}

static _Noreturn void mourn(void)
{
	die("the shuffling thread has died. Allow its system calls in the sandbox.");
}

void stop_shuffler(void)
{
	u32 running;

	check_shuffler();
	__atomic_fetch_add(&epoch, epoch % 2, __ATOMIC_SEQ_CST);
	__atomic_store_n(&mood, STOPPING, __ATOMIC_RELEASE);
	must(futex, &mood, FUTEX_WAKE_PRIVATE, 1);
	while ((running = __atomic_load_n(&tid, __ATOMIC_ACQUIRE)))
		waited(park(futex, &tid, FUTEX_WAIT, running));
	if (!ended_well)
		mourn();
	/* It counts as a thread for a little longer, which would make unshare() fail. */
	while (self.tid && !sys(tgkill, this_process, self.tid, 0)) {
		if (is_frugal)
			nap(RETRY_NS);
		else
			park(sched_yield, 0);
	}
}

/* One whole shuffle under a new filter, or a program that makes no more calls would never learn. */
void try_shuffler(void)
{
	deadline = read_clock(CLOCK_MONOTONIC);
	start_shuffler();
	stop_shuffler();
}

/* A seccomp filter or a debugger can end one thread alone. The kernel then clears its ID. */
void check_shuffler(void)
{
	u32 before = __atomic_load_n(&epoch, __ATOMIC_SEQ_CST);

	if (before % 2 && !__atomic_load_n(&tid, __ATOMIC_SEQ_CST) &&
	    before == __atomic_load_n(&epoch, __ATOMIC_SEQ_CST))
		mourn();
}
