/* SPDX-License-Identifier: GPL-2.0-only */
/* Code that the GCC plugin does not see. */
#include <linux/linkage.h>

	.section .rodata
	.balign 8
squares:
	.quad 0, 1, 4, 9, 16, 25, 36, 49

	.text

/* Finds its table as hand-written code does. Returns -1 if that gave an alias address. */
SYM_FUNC_START(probe_asm_square)
	leaq	squares(%rip), %r9
	movq	$-1, %rax
	cmpq	$squares, %r9
	jne	1f
	movq	(%r9, %rdi, 8), %rax
1:	RET
SYM_FUNC_END(probe_asm_square)

SYM_FUNC_START(probe_asm_eighth)
	movq	16(%rsp), %rax
	RET
SYM_FUNC_END(probe_asm_eighth)

/* Drops its frame as generated cryptographic code does. */
SYM_FUNC_START(probe_asm_second)
	pushq	%rdi
	pushq	%rsi
	movq	(%rsp), %rax
	leaq	16(%rsp), %rsp
	RET
SYM_FUNC_END(probe_asm_second)
