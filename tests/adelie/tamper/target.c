// SPDX-License-Identifier: GPL-2.0-only
/* The module that moves, while adelie_tamper.ko stays at home and calls it. */
#include <linux/module.h>
#include <linux/stdarg.h>

#include "tamper.h"

#define DEEP	240

static noinline unsigned long caller_ip(void)
{
	return _RET_IP_;
}

unsigned long target_where(void)
{
	unsigned long ip = caller_ip();

	/* Not a tail call */
	OPTIMIZER_HIDE_VAR(ip);
	return ip;
}
EXPORT_SYMBOL_GPL(target_where);

unsigned long target_stack(void)
{
	return current_stack_pointer;
}
EXPORT_SYMBOL_GPL(target_stack);

long target_sum(long a, long b, long c, long d, long e, long f, long g)
{
	return a + b + c + d + e + f + g;
}
EXPORT_SYMBOL_GPL(target_sum);

long target_variadic(int count, ...)
{
	long sum = 0;
	va_list more;

	va_start(more, count);
	while (count--)
		sum += va_arg(more, long);
	va_end(more);
	return sum;
}
EXPORT_SYMBOL_GPL(target_variadic);

/* Far down a frame of which nothing else is written */
void target_leave_secret(unsigned long secret)
{
	unsigned long frame[DEEP / 2] __uninitialized;

	WRITE_ONCE(frame[8], secret);
	barrier_data(frame);
}
EXPORT_SYMBOL_GPL(target_leave_secret);

bool target_finds_secret(unsigned long secret)
{
	const unsigned long *word = (unsigned long *)current_stack_pointer;

	for (int i = 2; i < DEEP; i++) {
		if (READ_ONCE(word[-i]) == secret)
			return true;
	}
	return false;
}
EXPORT_SYMBOL_GPL(target_finds_secret);

/* As an overflow would that stops short of the return address */
void target_forge_frame(void (*where_to)(void))
{
	static unsigned long stack[2048];
	unsigned long *forged = &stack[2000];

	forged[1] = (unsigned long)where_to;
	WRITE_ONCE(*RELOC_HIDE((unsigned long **)__builtin_frame_address(0), 0), forged);
}
EXPORT_SYMBOL_GPL(target_forge_frame);

long target_nest(long (*inner)(void))
{
	return inner() + 1;
}
EXPORT_SYMBOL_GPL(target_nest);

MODULE_DESCRIPTION("Test module whose calls are tampered with");
MODULE_LICENSE("GPL");
