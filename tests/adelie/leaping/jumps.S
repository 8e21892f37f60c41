/* SPDX-License-Identifier: GPL-2.0-only */
/* The assembly that interpreters and ciphers bring from user space */
#include <linux/linkage.h>
#include <linux/objtool.h>

	.text

SYM_FUNC_START(setjmp)
	movq	(%rsp), %rax
	movq	%rax, (%rdi)
	movq	%rsp, 8(%rdi)
	.set	at, 16
.irp reg, r15, r14, r13, r12, rbp, rbx
	movq	%\reg, at(%rdi)
	.set	at, at + 8
.endr
	xorl	%eax, %eax
	RET
SYM_FUNC_END(setjmp)

SYM_FUNC_START(longjmp)
	.set	at, 16
.irp reg, r15, r14, r13, r12, rbp, rbx
	movq	at(%rdi), %\reg
	.set	at, at + 8
.endr
	movq	8(%rdi), %rsp
	movq	(%rdi), %rax
	movq	%rax, (%rsp)
	movl	%esi, %eax
	RET
SYM_FUNC_END(longjmp)
STACK_FRAME_NON_STANDARD longjmp

/* Adds %rbx to the word above its return address. Its DWARF does not count as a pointer to it. */
SYM_FUNC_START_LOCAL(add_to_callers_word)
	.cfi_startproc
	addq	%rbx, 8(%rsp)
	RET
	.cfi_endproc
SYM_FUNC_END(add_to_callers_word)

/* Adds its two arguments, in a frame that it aligns. */
SYM_FUNC_START(add_aligned)
	movq	%rsp, %rax
	pushq	%rbx
	subq	$96, %rsp
	andq	$-64, %rsp
	movq	%rax, 88(%rsp)
	leaq	32(%rsp), %rdx
	movq	%rdx, 8(%rsp)
	movq	%rdi, (%rsp)
	movq	%rsi, %rbx
	call	add_to_callers_word
	movq	(%rsp), %rax
	leaq	(%rsp), %rdx
	movq	88(%rdx), %rsi
	movq	-8(%rsi), %rbx
	leaq	(%rsi), %rsp
	RET
SYM_FUNC_END(add_aligned)
STACK_FRAME_NON_STANDARD add_aligned
