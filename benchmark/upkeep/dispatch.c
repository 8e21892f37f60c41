// SPDX-License-Identifier: GPL-2.0-only
/* An interpreter that does little but dispatch, which GCC makes a jump through memory. */
#include <stdio.h>

enum { ADD, TRIPLE, FOLD, SWAP, AGAIN, END };

static __attribute__((noipa)) unsigned long interpret(const unsigned char *start, long rounds)
{
	static const void * const handlers[] = { &&add, &&triple, &&fold, &&swap, &&again, &&end };
	const unsigned char *next = start;
	unsigned long x = 1, y = 7, old;

	goto *handlers[*next++];
add:
	x += y;
	goto *handlers[*next++];
triple:
	x *= 3;
	goto *handlers[*next++];
fold:
	y ^= x >> 9;
	goto *handlers[*next++];
swap:
	old = x;
	x = y;
	y = old;
	goto *handlers[*next++];
again:
	if (--rounds)
		next = start;
	goto *handlers[*next++];
end:
	return x;
}

int main(void)
{
	static const unsigned char program[] = { ADD, TRIPLE, FOLD, SWAP, AGAIN, END };

	printf("%lu\n", interpret(program, 200000000));
}
