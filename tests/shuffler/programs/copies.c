// SPDX-License-Identifier: GPL-2.0-only
/* Functions whose first instructions are copied into their callers, and some that only seem fit */
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define ROUNDS 3000000
#define CASES 10
#define FUNCTION(name, body) long name(long a, long b);					\
	__asm__(".text; .p2align 4; .type " #name ", @function\n"			\
		#name ": .cfi_startproc\n" body "\n.cfi_endproc; .size " #name ", . - " #name)
#define PUSH "pushq %rbx; .cfi_adjust_cfa_offset 8;"
#define POP "popq %rbx; .cfi_adjust_cfa_offset -8;"

FUNCTION(empty, "ret");
/* Two ways leave the copy. One comes back to the function's own first return. */
FUNCTION(sides, "testb $1, %dil; jnz 2f; testb $2, %dil; jnz 3f; leaq 1(%rdi), %rax; 1: ret\n"
		"2:" PUSH "leaq 2(%rdi), %rax; " POP "jmp 1b\n"
		"3: movq %rsi, -8(%rsp); addq -8(%rsp), %rdi; movq %rdi, %rax; ret");
/* The part with a frame needs the flags, which an encryption on the way there would change. */
FUNCTION(carries, "cmpq %rsi, %rdi; jne 1f; movl $7, %eax; ret\n"
		  "1:" PUSH "sbbq %rax, %rax; " POP "ret");
FUNCTION(increments, "cmpq %rsi, %rdi; jne 1f; movl $7, %eax; ret\n"
		     "1:" PUSH "incq %rdi; sbbq %rax, %rax; " POP "ret");
FUNCTION(shifts, "xorl %ecx, %ecx; cmpq %rsi, %rdi; jne 1f; movl $7, %eax; ret\n"
		 "1:" PUSH "shlq %cl, %rdi; sbbq %rax, %rax; " POP "ret");
FUNCTION(shifts_two, "xorl %ecx, %ecx; cmpq %rsi, %rdi; jne 1f; movl $7, %eax; ret\n"
		     "1:" PUSH "shldq %cl, %rsi, %rdi; sbbq %rax, %rax; " POP "ret");
/* `loop` has no long form, so it is not copied. */
FUNCTION(loops, "leaq 1(%rsi), %rcx; xorl %eax, %eax; 1: addq %rdi, %rax; loop 2f; ret\n"
		"2: incq %rax; jmp 1b");
FUNCTION(tail, "testb $4, %dil; jnz sides; movq datum(%rip), %rax; ret");
FUNCTION(far_return, "movq %rdi, %rax; testb $1, %dil; jnz 1f; ret; .fill 500, 1, 0x90; 1: ret");
FUNCTION(caller, "testq %rdi, %rdi; jnz 1f; xorl %eax, %eax; ret; 1: movq (%rsp), %rax; ret");
FUNCTION(depth, "testq %rdi, %rdi; jnz 1f; xorl %eax, %eax; ret\n"
		"1:" PUSH "call frames; " POP "ret");
/* If the load faults, the handler leads to code that needs a return address. */
FUNCTION(fetch, "movq (%rdi), %rax; ret; fetch_failed: movq %rsi, %rax; ret");
/* The stack is unwound below a call whose end is also a system call's start. */
FUNCTION(unwinds, PUSH "call depth; syscall; " POP "ret");

long datum = 5;
extern char __ehdr_start[], fetch_failed[];
static long third_frame;

static void recover(int signal, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = (greg_t)fetch_failed;
}

long frames(void)
{
	void *addresses[8];

	third_frame = backtrace(addresses, 8) > 2 ? (char *)addresses[2] - __ehdr_start : -1;
	return SYS_sched_yield;
}

int main(void)
{
	unsigned long sums[CASES] = { 0 };

	sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = recover, .sa_flags = SA_SIGINFO }, NULL);
	for (long i = 0; i < ROUNDS; i++) {
		long a = i & 7, b = i >> 3 & 7;
		long results[CASES] = {
			sides(a, b), carries(a, b), increments(a, b), shifts(a, b), loops(a, b),
			tail(a, b), far_return(a, b), caller(1, 0) - (long)__ehdr_start,
			shifts_two(a, b), fetch(i % 1000 ? (long)&datum : 0, i),
		};

		empty(a, b);
		for (int each = 0; each < CASES; each++)
			sums[each] = 31 * sums[each] + results[each];
	}
	for (int each = 0; each < CASES; each++)
		printf("%lu\n", sums[each]);
	printf("%ld %ld\n", depth(0, 0), depth(1, 0));
	printf("%ld\n", third_frame);
	printf("%ld\n", unwinds(1, 0));
}
