// SPDX-License-Identifier: GPL-2.0-only
/* New threads, processes and programs, and changes that every thread has to share */
#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/sched.h>

#include "runtime.h"

#define X_OK		1
#define ELF_MAGIC	0x464c457f
#define SHEBANG		0x2123

static u32 lock, running_threads = 1;

static void take_lock(void)
{
	while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE))
		park(futex, &lock, FUTEX_WAIT_PRIVATE, 1);
}

static void release_lock(void)
{
	__atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
	sys(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

/* A handler of the program's could fork, or never return. */
static u64 hold_signals(void)
{
	return set_mask(~BIT(MOVE_SIGNAL));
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
			set_mask(thread->clone_mask);
			registers->rax = -EAGAIN;
			return;
		}
		child->clone_mask = thread->clone_mask;
		child->clone_flags = flags;
		child->revealed_count = 0;
		child->cut.slot = NULL;
		*(struct thread **)(tls + TCB_THREAD) = thread->child = child;
		__atomic_fetch_add(&running_threads, 1, __ATOMIC_RELAXED);
	} else if (!(flags & CLONE_VM)) {
		take_lock();
		stop_shuffler();
	} else {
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
		}
		start_shuffler();
		release_lock();
	} else if (!(thread->clone_flags & CLONE_THREAD)) {
		/* The parent is suspended, and holds its generation for the child. */
		thread->in_vfork = !result;
	} else if (!result) {
		thread->tid = sys(gettid, 0);
		__asm__ volatile("rdgsbase %0" : "=r" (thread->gs));
		thread->generation = generation_of(thread->gs);
		__atomic_store_n(&thread->state, 0, __ATOMIC_RELEASE);
	} else if (result < 0) {
		thread->child->state = FREE;
		__atomic_fetch_sub(&running_threads, 1, __ATOMIC_RELAXED);
	}
	set_mask(thread->clone_mask);
}

/*
 * Credentials, namespaces and sandboxes belong to a thread, and the program does
 * not know of ours. So it is started again, from a thread that has made the change.
 */
long without_shuffler(struct registers *registers)
{
	const u64 *a = registers->arguments;
	u64 mask = hold_signals();
	long result;

	take_lock();
	stop_shuffler();
	result = sys6(registers->rax, a[0], a[1], a[2], a[3], a[4], a[5]);
	start_shuffler();
	release_lock();
	set_mask(mask);
	return result;
}

static size_t count_words(char **words)
{
	size_t count = 0;

	while (words && words[count])
		count++;
	return count;
}

/* What the kernel would answer. Programs search their PATH, or start a shell, by these errors. */
static long check_executable(const char *path)
{
	long file, error = sys(access, path, X_OK);
	u32 magic = 0;

	if (error)
		return error;
	file = sys(open, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (file < 0)
		return 0;
	error = sys(pread64, file, &magic, sizeof(magic));
	sys(close, file);
	if (error < 0)
		return -EACCES;
	return magic == ELF_MAGIC || (uint16_t)magic == SHEBANG ? 0 : -ENOEXEC;
}

long execute(const char *path, char **argv, char **envp)
{
	size_t ours = count_words(settings.launcher), theirs = count_words(argv);
	char *words[ours + theirs + 3];
	long error = check_executable(path);

	if (error)
		return error;
	if (equal(path, "/proc/self/exe"))
		path = objects[PROGRAM].path;

	memcpy(words, settings.launcher, ours * sizeof(*words));
	words[ours] = (char *)path;
	words[ours + 1] = "";
	memcpy(words + ours + 1, argv, theirs * sizeof(*words));
	words[ours + 1 + (theirs ?: 1)] = NULL;
	error = wait_in(__NR_execve, (long)words[0], (long)words, (long)envp, 0, 0, 0);

	say("running %s unprotected: %s failed with error %d.", path, words[0], -error);
	return wait_in(__NR_execve, (long)path, (long)argv, (long)envp, 0, 0, 0);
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
