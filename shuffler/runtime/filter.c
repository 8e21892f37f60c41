// SPDX-License-Identifier: GPL-2.0-only
/* A seccomp filter that kills for one of our calls would leave no time to say so. Try it first. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "runtime.h"

#define CALL(name, ...) { #name, __NR_##name, { __VA_ARGS__ } }

/* With the arguments that filters look at */
static const struct call {
	char name[16];
	int number;
	u32 arguments[4];
} needed[] = {
	CALL(clone, SHUFFLER_CLONE_FLAGS),
	CALL(getrandom, 0, sizeof(u64)),
	CALL(mmap, 0, HUGE_PAGE, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE),
	CALL(mprotect, 0, HUGE_PAGE, PROT_READ | PROT_EXEC),
	CALL(munmap, 0, HUGE_PAGE),
	CALL(futex, 0, FUTEX_WAIT_BITSET_PRIVATE),
	CALL(futex, 0, FUTEX_WAIT_PRIVATE),
	CALL(futex, 0, FUTEX_WAKE_PRIVATE),
	CALL(rt_sigprocmask, SIG_SETMASK),
	CALL(rt_sigreturn),
	CALL(tgkill, 0, 0, MOVE_SIGNAL),
	CALL(exit),
}, optional[] = {
	CALL(madvise, 0, HUGE_PAGE, MADV_HUGEPAGE),
	CALL(prctl, PR_SET_NAME),
	CALL(sched_yield),
	CALL(msync, 0, 1, MS_ASYNC),
}, for_analysis[] = {
	CALL(clone),
	CALL(memfd_create),
	CALL(close_range),
	CALL(getpid),
	CALL(pread64),
	CALL(wait4),
	CALL(execve),
};

bool is_frugal;

static u32 calculate(u32 operation, u32 a, u32 b)
{
	switch (operation) {
	case BPF_ADD:	return a + b;
	case BPF_SUB:	return a - b;
	case BPF_MUL:	return a * b;
	case BPF_DIV:	return b ? a / b : 0;
	case BPF_AND:	return a & b;
	case BPF_OR:	return a | b;
	case BPF_XOR:	return a ^ b;
	case BPF_LSH:	return a << b % 32;
	case BPF_RSH:	return a >> b % 32;
	default:	return -a;
	}
}

static bool holds(u32 test, u32 a, u32 b)
{
	return test == BPF_JEQ ? a == b : test == BPF_JGT ? a > b : test == BPF_JGE ? a >= b : a & b;
}

static u32 load(struct sock_filter rule, const struct seccomp_data *data, const u32 *memory)
{
	switch (BPF_MODE(rule.code)) {
	case BPF_ABS:	return ((const u32 *)data)[rule.k % sizeof(*data) / 4];
	case BPF_MEM:	return memory[rule.k % BPF_MEMWORDS];
	case BPF_LEN:	return sizeof(*data);
	default:	return rule.k;
	}
}

/* The kernel refuses a filter that cannot be read, or that has no answer. */
static u32 run_filter(const struct sock_fprog *filter, const struct seccomp_data *data)
{
	u32 a = 0, x = 0, memory[BPF_MEMWORDS] = {};
	struct sock_filter rule;

	for (u64 at = 0; at < filter->len && !copy_checked(&rule, filter->filter + at, sizeof(rule)); at++) {
		u32 operand = BPF_SRC(rule.code) == BPF_X ? x : rule.k, operation = BPF_OP(rule.code);

		switch (BPF_CLASS(rule.code)) {
		case BPF_LD:	a = load(rule, data, memory); break;
		case BPF_LDX:	x = load(rule, data, memory); break;
		case BPF_ST:	memory[rule.k % BPF_MEMWORDS] = a; break;
		case BPF_STX:	memory[rule.k % BPF_MEMWORDS] = x; break;
		case BPF_ALU:	a = calculate(operation, a, operand); break;
		case BPF_MISC:	a = x = BPF_MISCOP(rule.code) == BPF_TAX ? a : x; break;
		case BPF_RET:	return BPF_RVAL(rule.code) == BPF_A ? a : rule.k;
		case BPF_JMP:
			at += operation == BPF_JA ? rule.k : holds(operation, a, operand) ? rule.jt : rule.jf;
		}
	}
	return SECCOMP_RET_ALLOW;
}

static bool kills(const struct sock_fprog *filter, const struct call *call)
{
	struct seccomp_data data = { call->number, AUDIT_ARCH_X86_64 };
	u32 action;

	for (int i = 0; i < 4; i++)
		data.args[i] = call->arguments[i];
	if (call->number == __NR_tgkill)
		data.args[0] = data.args[1] = this_process;
	action = run_filter(filter, &data) & SECCOMP_RET_ACTION_FULL;
	return action == SECCOMP_RET_KILL_PROCESS || action == SECCOMP_RET_KILL_THREAD ||
	       action == SECCOMP_RET_TRAP;
}

static _Noreturn void forbid(const char *call, struct registers *registers)
{
	say("shuffling needs %s, which the program's seccomp filter forbids. Allow it. The filter is set at:",
	    call);
	stop_at(registers);
}

/* True if this system call sets a filter. Ends the process if shuffling cannot go on under that. */
bool examine_filter(struct registers *registers)
{
	const u64 *a = registers->arguments;
	bool by_prctl = registers->rax == __NR_prctl;
	u32 mode = by_prctl ? a[1] - SECCOMP_MODE_STRICT : a[0];
	struct sock_fprog filter;

	if (by_prctl ? a[0] != PR_SET_SECCOMP : registers->rax != __NR_seccomp)
		return false;
	/* Libraries probe for seccomp with flags that the kernel refuses. */
	if (settings.period_ns && mode == SECCOMP_SET_MODE_STRICT && (by_prctl || !(a[1] | a[2])))
		forbid("clone", registers);
	if (mode != SECCOMP_SET_MODE_FILTER || copy_checked(&filter, (void *)a[2], sizeof(filter)))
		return false;
	for (size_t i = 0; i < sizeof(needed) / sizeof(*needed); i++) {
		if (settings.period_ns && kills(&filter, &needed[i]))
			forbid(needed[i].name, registers);
	}
	for (size_t i = 0; i < sizeof(optional) / sizeof(*optional); i++)
		is_frugal |= kills(&filter, &optional[i]);
	for (size_t i = 0; i < sizeof(for_analysis) / sizeof(*for_analysis); i++)
		may_analyse &= !kills(&filter, &for_analysis[i]);
	may_read_links &= !kills(&filter, &(struct call)CALL(readlink));
	return settings.period_ns;
}
