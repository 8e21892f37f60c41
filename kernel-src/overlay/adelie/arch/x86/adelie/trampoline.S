/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways into a module that runs from an alias. A wrapper jumps to one with
 * its struct adelie_entry in %r11, and everything else as the caller left it.
 */
#include <linux/linkage.h>
#include <asm/asm.h>
#include <asm/nospec-branch.h>
#include <asm/percpu.h>

#include "../entry/calling.h"
#include "trampoline.h"

/* Count a call out of \gen. Clears ZF if the reaper wants to know. */
.macro COUNT_OUT gen:req tmp:req
	movq	GENERATION_calls(\gen), \tmp
	lock incq %gs:CALLS_left(\tmp)
	cmpb	$0, GENERATION_retired(\gen)
.endm

	.text

/*
 * For a movable module: count the call into the current generation, take a
 * pooled stack, run the function, and undo both. This takes no lock and leaves
 * preemption and interrupts alone, so it works in any context, and the function
 * may sleep. generation.c explains the counting, and stack.c the pool.
 *
 * It clobbers %rax and %r10 on the way in, and %rdi, %rsi and %r10 on the way
 * out, as the kernel's calling convention allows. careful.S is for the others.
 */
WAY_IN adelie_trampoline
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
	cmpq	MODULE_stack_limit(%rax), %rsp
	jb	.Ltake_stack
	pushq	$0				/* FRAME_stack */

.Larguments:
	cmpq	$0, ENTRY_stack_words(%r11)
	jne	.Lcopy_arguments

.Lcall:
	movq	GENERATION_delta(%r10), %rax
	addq	ENTRY_function(%r11), %rax
.Lcall_start:
	ANNOTATE_NOENDBR
	CALL_NOSPEC rax
.Lcall_end:
	ANNOTATE_NOENDBR

	/* If the call slept, this may be a later generation than it entered. */
	movq	FRAME_generation(%rbp), %rdi
	movq	FRAME_stack(%rbp), %rsi
	leave
	COUNT_OUT %rdi, %r10
	jne	.Lretired
	testq	%rsi, %rsi
	jnz	.Lput_stack
	RET

.Lput_stack:
	xchgq	%rsi, PER_CPU_VAR(adelie_pool)
	testq	%rsi, %rsi
	jnz	.Ldisplaced
	RET

.Ldisplaced:
	movq	%rsi, %rdi
	jmp	adelie_put_stack_thunk

.Lretired:
	jmp	adelie_left_retired_thunk

.Ltake_stack:
	xorl	%eax, %eax
	xchgq	%rax, PER_CPU_VAR(adelie_pool)
	pushq	%rax				/* FRAME_stack */
	testq	%rax, %rax
	jz	.Lsearch_pool
.Lswitch:
	movq	%rbp, STACK_link(%rax)
	movq	STACK_top(%rax), %rsp
	jmp	.Larguments

.Lsearch_pool:
	pushq	%rdi
	leaq	FRAME_stack(%rbp), %rdi
	call	adelie_take_stack_thunk
	popq	%rdi
	movq	FRAME_stack(%rbp), %rax
	testq	%rax, %rax
	jnz	.Lswitch
	jmp	.Larguments

	/* The module moved between the two looks at it. */
.Lmoved:
	COUNT_OUT %r10, %rax
	je	.Lpick
	pushq	%rdi
	pushq	%rsi
	movq	%r10, %rdi
	xorl	%esi, %esi
	call	adelie_left_retired_thunk
	popq	%rsi
	popq	%rdi
	jmp	.Lpick

	/* Word n of the caller's stack arguments is at 8 + 8 * n above %rbp, counting from 1. */
.Lcopy_arguments:
	movq	ENTRY_stack_words(%r11), %rax
	testq	%rax, %rax
	js	.Lcareful
.Lcopy:
	pushq	8(%rbp, %rax, 8)
	decq	%rax
	jnz	.Lcopy
	jmp	.Lcall

	/* %rdi has the saved registers. Give the function's stack the alignment of its caller's. */
.Lcareful:
	leaq	-(8 + CAREFUL_DEPTH + SAVED_return)(%rsp), %rax
	subq	%rdi, %rax
	andl	$63, %eax
	subq	%rax, %rsp
	call	adelie_call_carefully
.Lcareful_call_end:
	ANNOTATE_NOENDBR
	jmp	.Lcall_end
SYM_FUNC_END(adelie_trampoline)
_ASM_NOKPROBE(adelie_trampoline)

	/* Symbols at these would take the trampoline's place in backtraces. */
	.pushsection .rodata
	.balign 8
SYM_DATA(adelie_call_start, .quad .Lcall_start)
SYM_DATA(adelie_call_end, .quad .Lcall_end)
SYM_DATA(adelie_careful_call_end, .quad .Lcareful_call_end)
	.popsection

/*
 * For a function that makes tail calls. If one of those has come here, from a
 * wrapped call into the same module, go on in that call: a frame for each would
 * make a chain of them overflow the stack.
 */
WAY_IN adelie_chaining_trampoline
	cmpq	$.Lcall_start, (%rsp)
	jbe	adelie_trampoline
	cmpq	$.Lcall_end, (%rsp)
	ja	adelie_trampoline

	movq	FRAME_generation(%rbp), %r10
	movq	GENERATION_module(%r10), %rax
	cmpq	ENTRY_module(%r11), %rax
	jne	adelie_trampoline

	movq	GENERATION_delta(%r10), %rax
	addq	ENTRY_function(%r11), %rax
	JMP_NOSPEC rax
SYM_FUNC_END(adelie_chaining_trampoline)
_ASM_NOKPROBE(adelie_chaining_trampoline)

/* For a module that never moves: its one generation outlives every call. */
WAY_IN adelie_jump
	movq	ENTRY_module(%r11), %rax
	movq	MODULE_generation(%rax), %rax
	movq	GENERATION_delta(%rax), %rax
	addq	ENTRY_function(%r11), %rax
	JMP_NOSPEC rax
SYM_FUNC_END(adelie_jump)
_ASM_NOKPROBE(adelie_jump)

THUNK adelie_left_retired_thunk, adelie_left_retired
THUNK adelie_put_stack_thunk, adelie_put_stack
THUNK adelie_take_stack_thunk, adelie_take_stack
