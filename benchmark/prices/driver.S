/* SPDX-License-Identifier: GPL-2.0-only */
/* A driver's function, as vanilla has it and as Adelie does. It calls the kernel %rdi times. */

.macro FUNCTION name, callee
	.globl	\name
	.balign	64
\name:	testq	%rdi, %rdi
	jz	2f
1:	call	\callee
	decq	%rdi
	jnz	1b
2:	ret
.endm

.macro TAKEN_BRANCHES count
	xorl	%eax, %eax
.rept \count
	jz	1f
	.balign	32, 0xcc
1:
.endr
	ret
.endm

	.text
	.globl	retpoline_r11, call_driver, wrapper, adelie_call_carefully, adelie_frame_is_forged
	.balign	32
retpoline_rax:
	call	1f
	int3
1:	movq	%rax, (%rsp)
	ret

	.balign	32
retpoline_r11:
	call	1f
	int3
1:	movq	%r11, (%rsp)
	ret

	/* void call_driver(long calls, void *function), as the kernel calls through a pointer */
	.balign	32
call_driver:
	movq	%rsi, %rax
	call	retpoline_rax
	ret

	.balign	32
kernel_function:
	ret

FUNCTION plain_function, kernel_function

	/* As adelie_write_wrapper() writes it */
	.balign	32
wrapper:
	movq	$moving_function, %r11
	movzwl	way, %r10d
	jmp	adelie_trampoline

adelie_call_carefully:
adelie_frame_is_forged:
	ud2

	/* More code than the caches of instructions and the predictor hold */
	.globl	other_code, some_other_code
other_code:
	TAKEN_BRANCHES 32768

	/* More than the first level holds */
some_other_code:
	TAKEN_BRANCHES 2048

	/* These pages are mapped at other addresses. */
	.globl	moving_start, moving_end, branches
	.balign	4096
moving_start:
FUNCTION moving_function, stub

	/* As write_retpoline() writes it */
	.balign	16
stub:	call	1f
	int3
1:	movq	$kernel_function, (%rsp)
	ret

	.balign	64
branches:
	TAKEN_BRANCHES BRANCHES
moving_end:

	.section .note.GNU-stack, "", @progbits
