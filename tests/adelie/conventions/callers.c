// SPDX-License-Identifier: GPL-2.0-only
/*
 * Unusual calls, most of them through pointers, in a module that can move.
 * Reading the parameter "wrong" makes them, and names those that went wrong.
 */
#include <linux/delay.h>
#include <linux/err.h>
#include <linux/module.h>
#include <linux/stacktrace.h>

#include "callees.h"

#define VIA_POINTER(fn)			\
({					\
	typeof(&fn) __fn = fn;		\
					\
	OPTIMIZER_HIDE_VAR(__fn);	\
	__fn;				\
})

#define __microsoft	__attribute__((ms_abi, noipa))

/* Whether each register comes back greater by @change */
static bool registers_change_by(void (*function)(void), long change, long *carry)
{
	long words[NR_REGISTERS];

	for (int i = 0; i < NR_REGISTERS; i++)
		words[i] = 1000 * (i + 1);
	*carry = call_with_all(function, words);
	for (int i = 0; i < NR_REGISTERS; i++) {
		if (words[i] != 1000 * (i + 1) + change)
			return false;
	}
	return true;
}

static bool every_register(void)
{
	long carry;

	return registers_change_by(add_carry, 1, &carry) && !carry;
}

static noinline void nap(void)
{
	msleep(30);
}

static void __no_caller_saved_registers keeps_all(void)
{
	nap();
}

static bool no_caller_saved(void)
{
	long carry;

	return registers_change_by(keeps_all, 0, &carry);
}

static long __microsoft six(long a, long b, long c, long d, long e, long f)
{
	nap();
	return a + 10 * b + 100 * c + 1000 * d + 10000 * e + 100000 * f;
}

static bool __microsoft keeps_rsi_and_rdi(void)
{
	long first = 11, second = 22, result;

	asm volatile("" : "+S" (first), "+D" (second));
	result = VIA_POINTER(six)(1, 2, 3, 4, 5, 6);
	asm volatile("" : "+S" (first), "+D" (second));
	return result == 654321 && first == 11 && second == 22;
}

static bool microsoft(void)
{
	return keeps_rsi_and_rdi();
}

static bool stack_alignment(void)
{
	long direct = alignment(), indirect = VIA_POINTER(alignment)();

	return direct == indirect;
}

static unsigned long outermost_caller(int unused, ...)
{
	unsigned long callers[48];

	return callers[stack_trace_save(callers, ARRAY_SIZE(callers), 0) - 1];
}

/* The unwinder needs %rbp back, to get past the wrapper of this function. */
static bool whole_backtrace(void)
{
	return VIA_POINTER(outermost_caller)(0) == outermost_caller(0);
}

static long __attribute__((noipa)) count_down(long left)
{
	return left ? VIA_POINTER(count_down)(left - 1) : 42;
}

static bool chain_of_tail_calls(void)
{
	return count_down(100000) == 42;
}

static noinline bool called_from_here(void)
{
	return within_module(_RET_IP_, THIS_MODULE);
}

static bool knows_own_code(void)
{
	bool known = called_from_here();

	/* Not a tail call */
	OPTIMIZER_HIDE_VAR(known);
	return known;
}

static bool __attribute__((noipa)) either_is_usable(void (*a)(void), void (*b)(void))
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return (a || b) && !IS_ERR_OR_NULL(b) && a != (void *)1 && a != (void *)2;
}

/* None of this may keep the module at home. */
static bool harmless_uses(void)
{
	return either_is_usable(NULL, nap);
}

static int wrong_get(char *buf, const struct kernel_param *kp)
{
	static const struct {
		const char *name;
		bool (*works)(void);
	} calls[] = {
		{ "every_register", every_register },
		{ "no_caller_saved", no_caller_saved },
		{ "microsoft", microsoft },
		{ "stack_alignment", stack_alignment },
		{ "whole_backtrace", whole_backtrace },
		{ "chain_of_tail_calls", chain_of_tail_calls },
		{ "knows_own_code", knows_own_code },
		{ "harmless_uses", harmless_uses },
	};
	int length = sysfs_emit(buf, "of %zu:", ARRAY_SIZE(calls));

	for (int i = 0; i < ARRAY_SIZE(calls); i++) {
		if (!calls[i].works())
			length += sysfs_emit_at(buf, length, " %s", calls[i].name);
	}
	return length;
}

static const struct kernel_param_ops wrong_ops = { .get = wrong_get };
module_param_cb(wrong, &wrong_ops, NULL, 0400);

MODULE_DESCRIPTION("Test module with unusual calling conventions");
MODULE_LICENSE("GPL");
