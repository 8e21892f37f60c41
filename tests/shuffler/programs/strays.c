// SPDX-License-Identifier: GPL-2.0-only
/*
 * Correct code that cannot be shuffled, and code that crashes anyway. The first argument
 * chooses, and the second what becomes of SIGSEGV.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define IS(what) (!strcmp(argv[1], what))
#define FUNCTION(name, body) long name(long a, long b);					\
	__asm__(".text; .p2align 4; .globl " #name "; .type " #name ", @function\n"	\
		#name ": .cfi_startproc\n" body "\n.cfi_endproc; .size " #name ", . - " #name)
#define PUSH "pushq %rbx; .cfi_adjust_cfa_offset 8;"
#define POP "popq %rbx; .cfi_adjust_cfa_offset -8;"

/* Nothing takes these addresses. The test reads them from the symbols. */
FUNCTION(unlisted, "movl $7, %eax; ret");
FUNCTION(calls, PUSH "call *%rdi; " POP "ret");
FUNCTION(jumps, "jmp *%rdi");
/* This has r11 live at a branch through memory. */
FUNCTION(goes, "leaq 1f(%rip), %rax; movq %rdi, -8(%rsp); movl $7, %r11d; jmp *-8(%rsp)\n"
	       "1: movq %r11, %rax; ret");
/* These hide from the analysis that they touch their return address. */
FUNCTION(overwrites, "movq %rsp, %rax; movq %rdi, (%rax); ret");
FUNCTION(returns_twice, "movq %rsp, %rax; movq (%rax), %rdx; addq $8, %rsp; jmp *%rdx");
FUNCTION(reads_caller, "movq %rsp, %rax; movq (%rax), %rax; movzbl (%rax), %eax; ret");
FUNCTION(keeps, PUSH "movq %rsp, %rax; movq 8(%rax), %rbx; call usleep@PLT; movq %rsp, %rax\n"
		"movq %rbx, 8(%rax); " POP "ret");

extern char __ehdr_start[];
static char data[64], shows_r11;
static const char constant[64] = "constant";

static long relative(long address)
{
	return (unsigned long)(address - (long)__ehdr_start) < 1 << 24 ? address - (long)__ehdr_start : address;
}

static void report(int signal, siginfo_t *info, void *context)
{
	greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;

	printf("handler: code %d, address %lx, at %lx\n", info->si_code, relative((long)info->si_addr),
	       relative(saved[REG_RIP]));
	if (shows_r11)
		printf("r11 %lld, red zone %lx\n", saved[REG_R11], relative(((long *)saved[REG_RSP])[-1]));
	fflush(stdout);
	_exit(3);
}

static void land(void)
{
	_exit(0);
}

static void prepare(const char *how)
{
	sigset_t all;

	sigfillset(&all);
	if (strstr(how, "handled"))
		sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = report, .sa_flags = SA_SIGINFO }, NULL);
	if (strstr(how, "ignored"))
		signal(SIGSEGV, SIG_IGN);
	if (strstr(how, "blocked"))
		sigprocmask(SIG_BLOCK, &all, NULL);
}

int main(int argc, char **argv)
{
	long number = strtoul(argv[3], NULL, 16), inside = (long)__ehdr_start + number;

	prepare(argv[2]);
	shows_r11 = !strncmp(argv[1], "goto", 4);
	if (IS("call"))
		return calls(inside, 0) - 7;
	if (IS("jump"))
		return jumps(inside, 0) - 7;
	if (IS("goto"))
		return goes(inside, 0) - 7;
	if (IS("return"))
		overwrites((long)land, 0);
	if (IS("return-by-jump"))
		returns_twice(0, 0);
	if (IS("read"))
		reads_caller(0, 0);
	if (IS("keep"))
		for (int i = 0; i < 600; i++)
			keeps(number, 0);

	if (IS("load"))
		return *(volatile char *)number;
	if (IS("store"))
		*(volatile char *)constant = 0;
	if (IS("call-number"))
		calls(number, 0);
	if (IS("jump-number"))
		jumps(number, 0);
	if (IS("goto-number"))
		goes(number, 0);
	if (IS("goto-data"))
		goes((long)data, 0);
	if (IS("goto-header"))
		goes((long)__ehdr_start + 8, 0);
	if (IS("return-number"))
		overwrites(number, 0);
	if (IS("call-data"))
		calls((long)data, 0);
	if (IS("call-header"))
		calls((long)__ehdr_start + 8, 0);
	if (IS("raise"))
		raise(SIGSEGV);
	return 0;
}
