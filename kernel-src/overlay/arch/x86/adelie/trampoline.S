/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one way into a movable module.
 *
 * A wrapper jumps here with its struct adelie_entry in %r11, and everything
 * else as the caller left it. The trampoline counts the call into the current
 * generation, runs the function there, and counts the call out. It takes no
 * lock and leaves preemption and interrupts alone, so it works in any context,
 * and the function may sleep. generation.c explains the counting.
 *
 * It clobbers %rax and %r10 on the way in, which carry no argument in the
 * kernel, and %rdi, %r10 and %r11 on the way out.
 */
#include <linux/linkage.h>
#include <asm/asm.h>
#include <asm/nospec-branch.h>

#include "../entry/calling.h"
#include "trampoline.h"

/* Count a call out of \gen. Clears ZF if the reaper wants to know. */
.macro COUNT_OUT gen:req tmp:req
	movq	GENERATION_calls(\gen), \tmp
	lock incq %gs:CALLS_left(\tmp)
	cmpb	$0, GENERATION_retired(\gen)
.endm

	.text

SYM_FUNC_START(adelie_trampoline)
	pushq	%rbp
	movq	%rsp, %rbp

.Lpick:
	movq	ENTRY_module(%r11), %rax
	movq	MODULE_generation(%rax), %r10
	movq	GENERATION_calls(%r10), %rax
	lock incq %gs:CALLS_entered(%rax)
	movq	ENTRY_module(%r11), %rax
	cmpq	MODULE_generation(%rax), %r10
	jne	.Lmoved

	pushq	%r10				/* FRAME_generation */
	movq	ENTRY_stack_words(%r11), %rax
	testq	%rax, %rax
	jnz	.Lcopy

.Lcall:
	movq	GENERATION_delta(%r10), %rax
	addq	ENTRY_function(%r11), %rax
SYM_INNER_LABEL(adelie_trampoline_call, SYM_L_GLOBAL)
	CALL_NOSPEC rax
SYM_INNER_LABEL(adelie_trampoline_return, SYM_L_GLOBAL)

	movq	FRAME_generation(%rbp), %r11
	COUNT_OUT %r11, %r10
	jne	.Lreap
.Lleave:
	leave
	RET

.Lreap:
	movq	%r11, %rdi
	call	adelie_wake_reaper_thunk
	jmp	.Lleave

	/* The module moved between the two looks at it. */
.Lmoved:
	COUNT_OUT %r10, %rax
	je	.Lpick
	pushq	%rdi
	movq	%r10, %rdi
	call	adelie_wake_reaper_thunk
	popq	%rdi
	jmp	.Lpick

	/*
	 * Word n of the caller's stack arguments is at 8 + 8 * n above %rbp,
	 * counting from 1. When their number is unknown the count is a
	 * generous guess, which may reach the guard page above the stack.
	 */
.Lcopy:
	pushq	8(%rbp, %rax, 8)
.Lcopied:
	decq	%rax
	jnz	.Lcopy
	jmp	.Lcall

.Lpast_stack:
	pushq	$0
	jmp	.Lcopied
	_ASM_EXTABLE(.Lcopy, .Lpast_stack)
SYM_FUNC_END(adelie_trampoline)
_ASM_NOKPROBE(adelie_trampoline)

THUNK adelie_wake_reaper_thunk, adelie_wake_reaper
