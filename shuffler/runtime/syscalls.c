// SPDX-License-Identifier: GPL-2.0-only
/* Every system call of the program comes here. Most are made as they are. */
#include <asm/prctl.h>
#include <linux/fcntl.h>
#include <linux/personality.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/shm.h>

#include "runtime.h"

long wait_in(long number, long a, long b, long c, long d, long e, long f)
{
	if (this_thread()->in_vfork)
		return sys6(number, a, b, c, d, e, f);
	return park6(number, a, b, c, d, e, f);
}

static long refuse(const char *what)
{
	say("refused %s.", what);
	return -EPERM;
}

static long refuse_execution(void)
{
	return refuse("executable memory: code that is made at run time cannot be shuffled");
}

static long check_mapping(struct registers *registers, u64 *a)
{
	if ((a[2] & PROT_EXEC) && !is_for_closures(registers))
		return refuse_execution();
	/* libffi does without a copy of its own file's code. */
	if ((a[2] & PROT_EXEC) && (a[3] & MAP_FIXED))
		return -EPERM;
	a[2] &= ~PROT_EXEC;
	return 0;
}

static bool confines_thread(u64 number, u64 option)
{
	switch (number) {
	case __NR_setuid: case __NR_setreuid: case __NR_setresuid:
	case __NR_setgid: case __NR_setregid: case __NR_setresgid:
	case __NR_setgroups: case __NR_capset: case __NR_unshare: case __NR_setns:
	case __NR_seccomp: case __NR_landlock_restrict_self:
		return true;
	}
	return number == __NR_prctl &&
	       (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS || option == PR_CAPBSET_DROP);
}

static long follow(u64 *path, bool follows)
{
	return follows ? follow_own_link((const char **)path) : 0;
}

/* @a is a copy of the arguments, since the program expects its registers to be kept. */
static long make_call(struct registers *registers, u64 *a)
{
	long error = 0;

	switch (registers->rax) {
	case __NR_mmap:
		/* The loader marks its mappings. */
		if ((a[3] & (MAP_DENYWRITE | MAP_ANONYMOUS)) == MAP_DENYWRITE)
			return map_library(a);
		error = check_mapping(registers, a);
		break;
	case __NR_munmap:
		return unmap(a[0], a[1]);
	case __NR_mprotect:
	case __NR_pkey_mprotect:
		error = a[2] & PROT_EXEC ? refuse_execution() : 0;
		break;
	case __NR_shmat:
		error = a[2] & SHM_EXEC ? refuse_execution() : 0;
		break;
	case __NR_personality:
		error = (u32)a[0] != ~0U && (a[0] & READ_IMPLIES_EXEC) ? refuse_execution() : 0;
		break;
	case __NR_rt_sigaction:
		return set_action(a[0], (void *)a[1], (void *)a[2]);
	case __NR_sigaltstack:
		return set_signal_stack((void *)a[0], (void *)a[1]);
	case __NR_rt_sigprocmask:
		return change_mask(a[0], (void *)a[1], (void *)a[2], a[3]);
	case __NR_arch_prctl:
		if (a[0] == ARCH_SET_FS)
			*(struct thread **)(a[1] + TCB_THREAD) = this_thread();
		else if (a[0] != ARCH_GET_FS && a[0] != ARCH_GET_CPUID)
			return -EINVAL;		/* GS and shadow stacks among them */
		break;
	case __NR_prctl:
		if (a[0] == PR_SET_TSC)
			use_vdso_clock(false);
		break;
	case __NR_readlink:
		if (is_own_link(a[0]))
			return read_own_link((char *)a[1], a[2]);
		break;
	case __NR_readlinkat:
		if (is_own_link(a[1]))
			return read_own_link((char *)a[2], a[3]);
		break;
	case __NR_open:
	case __NR_stat:
		error = follow(&a[0], true);
		break;
	case __NR_openat:
		error = follow(&a[1], !(a[2] & O_NOFOLLOW));
		break;
	case __NR_newfstatat:
		error = follow(&a[1], !(a[3] & AT_SYMLINK_NOFOLLOW));
		break;
	case __NR_statx:
		error = follow(&a[1], !(a[2] & AT_SYMLINK_NOFOLLOW));
		break;
	case __NR_unshare:
		if (settings.period_ns && (a[0] & CLONE_NEWPID))
			return refuse("a new PID namespace, after which no shuffling thread could start");
		break;
	case __NR_execve:
		return execute(AT_FDCWD, (char *)a[0], (char **)a[1], (char **)a[2], 0);
	case __NR_execveat:
		return execute(a[0], (char *)a[1], (char **)a[2], (char **)a[3], a[4]);
	case __NR_close:
		error = before_close(a[0]);
		break;
	case __NR_close_range:
		return close_range(a[0], a[1], a[2]);
	case __NR_dup2:
	case __NR_dup3:
		before_replacing(a[1]);
		break;
	case __NR_exit:
		check_unwinding();	/* pthread_exit() gets here by longjmp(). */
		if (!this_thread()->in_vfork)
			exit_thread(a[0]);
		break;
	case __NR_exit_group:
		check_unwinding();
		if (!this_thread()->in_vfork)
			print_stats();
		break;
	default:
		note_call(registers->rax, a);
	}
	if (!this_thread()->in_vfork) {
		check_shuffler();
		if (confines_thread(registers->rax, a[0]))
			return without_shuffler(registers);
	}
	return error ?: wait_in(registers->rax, a[0], a[1], a[2], a[3], a[4], a[5]);
}

void on_syscall(struct registers *registers)
{
	const u64 *given = registers->arguments;
	u64 a[] = { given[0], given[1], given[2], given[3], given[4], given[5] };

	registers->rcx = 0;
	switch (registers->rax) {
	case __NR_fork:
		return before_clone(registers, 0, 0);
	case __NR_vfork:
		return before_clone(registers, CLONE_VM | CLONE_VFORK, 0);
	case __NR_clone:
		return before_clone(registers, a[0], a[4]);
	case __NR_clone3:
		/* glibc falls back to clone. */
		registers->rax = -ENOSYS;
		return;
	}
	registers->rax = make_call(registers, a);
	rouse_shuffler();
}
