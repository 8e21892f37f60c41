/* SPDX-License-Identifier: GPL-2.0-only */
/* Assembly that takes, keeps and returns what C would not. */
#include <linux/linkage.h>
#include <asm/nospec-branch.h>

#define SCRATCH	rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
#define KEPT	rbp, r12, r13, r14, r15

	.text

/* Adds the carry to each register but %rbx and %rsp, and leaves the carry clear. */
SYM_FUNC_START(add_carry)
	jnc	1f
.irp reg, SCRATCH, KEPT
	incq	%\reg
.endr
	clc
1:	RET
SYM_FUNC_END(add_carry)

/*
 * long call_with_all(void (*function)(void), long *words)
 *
 * Calls it with the carry set and the registers loaded from the words, and stores
 * them there again. Returns the carry.
 */
SYM_FUNC_START(call_with_all)
.irp reg, rbx, KEPT, rsi
	pushq	%\reg
.endr
	movq	%rdi, %rbx
	.set at, 0
.irp reg, SCRATCH, KEPT
	.ifnc \reg, rsi
	movq	at(%rsi), %\reg
	.endif
	.set at, at + 8
.endr
	movq	3 * 8(%rsi), %rsi
	stc
	CALL_NOSPEC rbx

	popq	%rbx
	.set at, 0
.irp reg, SCRATCH, KEPT
	movq	%\reg, at(%rbx)
	.set at, at + 8
.endr
	setc	%al
	movzbl	%al, %eax
.irp reg, r15, r14, r13, r12, rbp, rbx
	popq	%\reg
.endr
	RET
SYM_FUNC_END(call_with_all)

/* Returns where its stack is within a cache line. */
SYM_FUNC_START(alignment)
	leaq	-8(%rsp), %rax
	andl	$63, %eax
	RET
SYM_FUNC_END(alignment)
