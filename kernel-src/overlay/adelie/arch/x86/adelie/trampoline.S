/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways into a module that runs from an alias. A wrapper jumps to one with
 * the function's home address in %r11, the number of its module's generation in
 * %r10, and everything else as the caller left it.
 *
 * For a movable module they count the call into that generation, take a pooled
 * stack, run the function, and undo both. That takes no lock and no locked
 * instruction, and leaves preemption and interrupts alone. So it works in any
 * context, and the function may sleep. generation.c explains the counting, and
 * pool.c the slot.
 *
 * The function saves %rbp on its own stack, where an overflow can change it
 * and leave the encrypted return address alone. So each way out first checks
 * %rbp against %rsp.
 *
 * They clobber %rax on the way in, and %rdi and %rsi on the way out, as the
 * kernel's calling convention allows. careful.S is for the others.
 */
#include <linux/linkage.h>
#include <asm/asm.h>
#include <asm/nospec-branch.h>
#include <asm/page_types.h>
#include <asm/percpu.h>

#include "../entry/calling.h"
#include "trampoline.h"

#define CALLS(generation)	%gs:adelie_calls(, generation, 8)
#define SLOT			PER_CPU_VAR(adelie_pool)
#define TOP(handle, bias)	adelie_vault + VAULT_stacks + 8 * bias(, handle, 8)
#define LINK(handle, bias)	adelie_stacks + 8 * bias(, handle, 8)

	/* Symbols at the calls would take the trampolines' place in backtraces. */
	.pushsection .rodata
	.balign 8
	.globl	adelie_call_sites
adelie_call_sites:
	.popsection

.macro CALL_SITE instruction:vararg
.Lstart\@:
	ANNOTATE_NOENDBR
	\instruction
.Lend\@:
	ANNOTATE_NOENDBR
	.pushsection .rodata
	.quad	.Lstart\@, .Lend\@
	.popsection
.endm

.macro COUNT_IN
	pushq	%rbp
	movq	%rsp, %rbp
	pushq	%r10				/* FRAME_generation */
	addq	$CALL_ENTERS, CALLS(%r10)
.endm

/* Call C with the address of a word of the frame, and change no register. */
.macro ASK thunk:req word:req
	pushq	%rdi
	leaq	\word(%rbp), %rdi
	call	\thunk
	popq	%rdi
.endm

/* The generation was retired, or the module is dormant. */
.macro REROUTE
	ASK	adelie_reroute_thunk, FRAME_generation
	movq	FRAME_generation(%rbp), %r10
.endm

/* Sets CF if %rax now has a stack. Whatever was in the slot, that is then within the tables. */
.macro TAKE_SLOT
	movl	$STACK_HANDLES, %eax
	xaddq	%rax, SLOT
.endm

.macro SWITCH_STACK
	movq	%rbp, LINK(%rax, STACK_HANDLES)
	movq	TOP(%rax, STACK_HANDLES), %rsp
#ifdef CONFIG_RANDOMIZE_KSTACK_OFFSET
	/* The bits that the system call drew for the task's own stack */
	movl	$0x3f8, %eax
	andl	%ebp, %eax
	subq	%rax, %rsp
#endif
.endm

/* The frame has to name the stack that this is on, and that stack's link has to name the frame. */
.macro LEAVE_POOLED_STACK at_top:req forged:req
	movq	%rax, %rdi
	movzwl	FRAME_stack(%rbp), %eax
.if \at_top && !IS_ENABLED(CONFIG_RANDOMIZE_KSTACK_OFFSET)
	cmpq	TOP(%rax, 0), %rsp
	jne	\forged
.else
	movq	TOP(%rax, 0), %rsi
	subq	%rsp, %rsi
	cmpq	$THREAD_SIZE, %rsi
	jae	\forged
.endif
	cmpq	LINK(%rax, 0), %rbp
	jne	\forged

	/* If the call slept, this may be a later generation than it entered. */
	movl	FRAME_generation(%rbp), %esi
	leave
	decq	CALLS(%rsi)

#ifdef CONFIG_GCC_PLUGIN_STACKLEAK
	xchgq	%rax, %rdi
	call	adelie_erase_stack_thunk
	xchgq	%rax, %rdi
#endif
	leaq	-STACK_HANDLES(%rax), %rsi
	cmpxchgq %rsi, SLOT
	movq	%rdi, %rax
	jne	.Lput\@
	RET
.Lput\@:
	movq	%rsi, %rdi
	jmp	adelie_put_stack_thunk
.endm

/* Here the frame is on the module's stack too, above the function's own. */
.macro LEAVE_SAME_STACK
	movl	FRAME_generation(%rbp), %esi
	andl	$ADELIE_MAX_GENERATIONS - 1, %esi
	leave
	decq	CALLS(%rsi)
	RET
.endm

	.text

/* For a function with no arguments on the stack */
WAY_IN adelie_trampoline
.Lfirst:
	COUNT_IN
.Lcheck:
	/* A limit of 0 stops every call, so this is also the second look at the generation. */
	cmpq	LIMITS(, %r10, 8), %rsp
	jae	.Lstay
	TAKE_SLOT
	pushq	%rax				/* FRAME_stack */
	jnc	.Lsearch
.Lswitch:
	SWITCH_STACK
	addq	DELTAS(, %r10, 8), %r11
	CALL_SITE CALL_NOSPEC r11
	LEAVE_POOLED_STACK 1, .Lforged

.Lstay:
	cmpq	$0, LIMITS(, %r10, 8)
	je	.Lreroute
	pushq	$0				/* FRAME_stack */
.Lcall:
	addq	DELTAS(, %r10, 8), %r11
	CALL_SITE CALL_NOSPEC r11
	leaq	-FRAME_stack(%rsp), %rsi
	cmpq	%rsi, %rbp
	jne	.Lforged
	LEAVE_SAME_STACK

.Lsearch:
	ASK	adelie_take_stack_thunk, FRAME_stack
	movq	FRAME_stack(%rbp), %rax
	testq	%rax, %rax
	jnz	.Lswitch
	jmp	.Lcall

.Lreroute:
	REROUTE
	jmp	.Lcheck

.Lforged:
	call	adelie_frame_is_forged
	ud2
SYM_FUNC_END(adelie_trampoline)
_ASM_NOKPROBE(adelie_trampoline)

/* FRAME_bottom has the number of words until the call, and then the stack pointer. */
.macro COPY_AND_CALL
	movq	FRAME_bottom(%rbp), %rax
	testq	%rax, %rax
	js	.Lcareful\@
	/* Word n of the caller's stack arguments is at 8 + 8 * n above %rbp, counting from 1. */
.Lcopy\@:
	pushq	8(%rbp, %rax, 8)
	decq	%rax
	jnz	.Lcopy\@
	movq	%rsp, FRAME_bottom(%rbp)
	addq	DELTAS(, %r10, 8), %r11
	CALL_SITE CALL_NOSPEC r11
	jmp	.Lreturned\@

	/* %rdi has the saved registers. Give the function's stack the alignment of its caller's. */
.Lcareful\@:
	leaq	-(8 + CAREFUL_DEPTH + SAVED_return)(%rsp), %rax
	subq	%rdi, %rax
	andl	$63, %eax
	subq	%rax, %rsp
	movq	%rsp, FRAME_bottom(%rbp)
	CALL_SITE call adelie_call_carefully
.Lreturned\@:
.endm

/* For a function with %rax words of arguments on the stack, or WORDS_CAREFUL */
WAY_IN adelie_copying_trampoline
	COUNT_IN
	pushq	$0				/* FRAME_stack */
	pushq	%rax				/* FRAME_bottom */
.Lcopying_check:
	cmpq	LIMITS(, %r10, 8), %rsp
	jae	.Lcopying_stay
	TAKE_SLOT
	jnc	.Lcopying_search
	movq	%rax, FRAME_stack(%rbp)
.Lcopying_switch:
	SWITCH_STACK
	COPY_AND_CALL
	LEAVE_POOLED_STACK 0, .Lcopying_forged

.Lcopying_stay:
	cmpq	$0, LIMITS(, %r10, 8)
	je	.Lcopying_reroute
.Lcopying_call:
	COPY_AND_CALL
	movq	%rbp, %rsi
	subq	%rsp, %rsi
	cmpq	$THREAD_SIZE / 2, %rsi
	jae	.Lcopying_forged
	cmpq	FRAME_bottom(%rbp), %rsp
	jne	.Lcopying_forged
	LEAVE_SAME_STACK

.Lcopying_search:
	ASK	adelie_take_stack_thunk, FRAME_stack
	movq	FRAME_stack(%rbp), %rax
	testq	%rax, %rax
	jnz	.Lcopying_switch
	jmp	.Lcopying_call

.Lcopying_reroute:
	REROUTE
	jmp	.Lcopying_check

.Lcopying_forged:
	call	adelie_frame_is_forged
.Llast:
	ANNOTATE_NOENDBR
	ud2
SYM_FUNC_END(adelie_copying_trampoline)
_ASM_NOKPROBE(adelie_copying_trampoline)

	.pushsection .rodata
.if . - adelie_call_sites != 16 * TRAMPOLINE_CALLS
.error "TRAMPOLINE_CALLS is wrong"
.endif
	.popsection

/*
 * For a function that makes tail calls, with its number of words in %rax. If one
 * of those has come here, from a wrapped call into the same module, go on in that
 * call: a frame for each would make a chain of them overflow the stack. A forged
 * frame could only name another alias of the same function.
 */
WAY_IN adelie_chaining_trampoline
	cmpq	$.Lfirst, (%rsp)
	jb	.Lown_call
	cmpq	$.Llast, (%rsp)
	jae	.Lown_call

	pushq	%rax
	pushq	%r10
	movzwl	OWNERS(, %r10, 2), %eax
	movl	FRAME_generation(%rbp), %r10d
	andl	$ADELIE_MAX_GENERATIONS - 1, %r10d
	cmpw	OWNERS(, %r10, 2), %ax
	movq	DELTAS(, %r10, 8), %rax
	popq	%r10
	jne	.Lother_module
	addq	%rax, %r11
	popq	%rax
	JMP_NOSPEC r11

.Lother_module:
	popq	%rax
.Lown_call:
	testl	%eax, %eax
	jz	adelie_trampoline
	jmp	adelie_copying_trampoline
SYM_FUNC_END(adelie_chaining_trampoline)
_ASM_NOKPROBE(adelie_chaining_trampoline)

/* For a module that never moves: its one generation outlives every call. */
WAY_IN adelie_jump
	addq	DELTAS(, %r10, 8), %r11
	JMP_NOSPEC r11
SYM_FUNC_END(adelie_jump)
_ASM_NOKPROBE(adelie_jump)

THUNK adelie_reroute_thunk, adelie_reroute
THUNK adelie_put_stack_thunk, adelie_put_stack
THUNK adelie_take_stack_thunk, adelie_take_stack
#ifdef CONFIG_GCC_PLUGIN_STACKLEAK
THUNK adelie_erase_stack_thunk, adelie_erase_stack
#endif
