/* SPDX-License-Identifier: GPL-2.0-only */
/* What a movable module's setjmp() and longjmp() jump to. leaps.c has the reasons. */
#include <linux/linkage.h>
#include <asm/asm.h>
#include <asm/nospec-branch.h>
#include <asm/unwind_hints.h>

#include "leaps.h"
#include "trampoline.h"

#define CALLEE_SAVED	rbx, rbp, r12, r13, r14, r15

	.text

WAY_IN adelie_setjmp
	.set	at, 0
.irp reg, CALLEE_SAVED
	movq	%\reg, at(%rdi)
	.set	at, at + 8
.endr
	leaq	8(%rsp), %rax
	movq	%rax, LEAP_sp(%rdi)
	movq	(%rsp), %rsi
	jmp	adelie_finish_setjmp
SYM_FUNC_END(adelie_setjmp)
_ASM_NOKPROBE(adelie_setjmp)

WAY_IN adelie_longjmp_with_one
	movl	$1, %esi
	jmp	adelie_longjmp
SYM_FUNC_END(adelie_longjmp_with_one)

WAY_IN adelie_longjmp
	pushq	%rsi
	subq	$8 * LEAP_WORDS, %rsp
	movq	%rsp, %rsi
	call	adelie_prepare_leap

	/* The frames above have been released, and must not be unwound. */
	UNWIND_HINT_UNDEFINED
	.set	at, 0
.irp reg, CALLEE_SAVED
	movq	at(%rsp), %\reg
	.set	at, at + 8
.endr
	movq	8 * LEAP_WORDS(%rsp), %rdi
	movq	%rax, %rsi
	movq	LEAP_ip(%rsp), %rax
	movq	LEAP_sp(%rsp), %rsp
	pushq	%rax
	UNWIND_HINT_FUNC
	jmp	adelie_land
SYM_FUNC_END(adelie_longjmp)
_ASM_NOKPROBE(adelie_longjmp)
