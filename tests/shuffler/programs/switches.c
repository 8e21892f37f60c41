// SPDX-License-Identifier: GPL-2.0-only
/* Tables of cases, and many callers of setjmp */
#include <setjmp.h>
#include <stdio.h>

#define ROUNDS 3000000

/* The hole at 1 leads past the function's end. Then one dispatch serves two tables. */
long holed(long which), either(long which, long second);
__asm__(".text; .p2align 4; .type holed, @function\n"
	"holed: .cfi_startproc; leaq .Lholed(%rip), %rdx\n"
	"movslq (%rdx,%rdi,4), %rax; addq %rdx, %rax; jmp *%rax\n"
	"1: movl $10, %eax; ret\n"
	"2: movl $12, %eax; ret\n"
	"3: .cfi_endproc; .size holed, . - holed\n"
	".section .rodata; .Lholed: .long 1b - .Lholed, 3b - .Lholed, 2b - .Lholed\n"

	".text; .p2align 4; .type either, @function\n"
	"either: .cfi_startproc; leaq .Lfirst(%rip), %r9; testq %rsi, %rsi; jz 0f\n"
	"leaq .Lsecond(%rip), %r9\n"
	"0: movslq (%r9,%rdi,4), %rdi; addq %r9, %rdi; jmp *%rdi\n"
	"1: movl $1, %eax; ret\n"
	"2: movl $2, %eax; ret\n"
	"3: movl $3, %eax; ret\n"
	".cfi_endproc; .size either, . - either\n"
	".section .rodata; .Lfirst: .long 1b - .Lfirst, 2b - .Lfirst\n"
	".Lsecond: .long 3b - .Lsecond, 1b - .Lsecond; .text");

static jmp_buf place;

static __attribute__((noipa)) void back(void)
{
	longjmp(place, 1);
}

/* More than the runtime remembers. Each must come back to its own. */
#define ONE do { if (!setjmp(place)) back(); sum = 31 * sum + __COUNTER__; } while (0)
#define EIGHT(x) do { x; x; x; x; x; x; x; x; } while (0)
#define FOUR() do { ONE; ONE; ONE; ONE; } while (0)

int main(void)
{
	volatile unsigned long sum = 0;

	for (long i = 0; i < ROUNDS; i++)
		sum = 31 * sum + holed(i & 2) + either(i & 1, i & 4);
	for (volatile int i = 0; i < 3000; i++) {
		EIGHT(EIGHT(FOUR()));
		EIGHT(EIGHT(FOUR()));
	}
	printf("%lu\n", sum);
}
