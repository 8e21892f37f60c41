/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways into a function that may not follow the kernel's calling convention:
 * assembly, and C that the plugin says has one of its own. Every register and
 * flag goes in as the caller left it, and comes out as the function left it.
 *
 * A wrapper pushes the function's home address and its module's route, and jumps here.
 */
#include <linux/linkage.h>
#include <asm/asm.h>
#include <asm/nospec-branch.h>
#include <asm/unwind_hints.h>

#include "trampoline.h"

/* This many words lie on top of the return address. */
.macro PUSHED words:req
	.set	depth, 8 + 8 * \words
	UNWIND_HINT sp_reg=ORC_REG_SP sp_offset=depth type=UNWIND_HINT_TYPE_CALL
.endm

/* Pop an address and jump there. As a retpoline, this needs no register and no ENDBR. */
.macro POP_AND_JUMP
	ANNOTATE_INTRA_FUNCTION_CALL
	call	.Ljump\@
	int3
.Ljump\@:
	leaq	8(%rsp), %rsp
	UNWIND_HINT_FUNC
	RET
.endm

	.text

/* For a module that never moves */
WAY_IN adelie_careful_jump
	PUSHED 2
	pushq	%rax
	movq	8(%rsp), %rax
	movzwl	(%rax), %eax
	movq	DELTAS(, %rax, 8), %rax
	pushq	%r11
	movq	24(%rsp), %r11
	leaq	(%rax, %r11), %rax
	movq	%rax, 24(%rsp)
	popq	%r11
	popq	%rax
	leaq	8(%rsp), %rsp
	POP_AND_JUMP
SYM_CODE_END(adelie_careful_jump)
_ASM_NOKPROBE(adelie_careful_jump)

/*
 * For a movable module. Save what the trampoline changes, and go through it.
 * That comes back to adelie_call_carefully(), on the stack that it has chosen.
 */
WAY_IN adelie_careful_trampoline
	PUSHED 2
	pushfq
	/* After a hint, objtool would misplace a register that is pushed. */
	leaq	-8(%rsp), %rsp
	movq	%rbp, (%rsp)
	pushq	%r11
	pushq	%r10
	pushq	%rdi
	pushq	%rsi
	pushq	%rax
	movq	%rsp, %rdi
	movq	SAVED_route(%rdi), %r10
	movzwl	(%r10), %r10d
	movq	$WORDS_CAREFUL, %rax
	call	adelie_copying_trampoline
	popq	%rax
	popq	%rsi
	popq	%rdi
	popq	%r10
	popq	%r11
	movq	(%rsp), %rbp
	leaq	8(%rsp), %rsp
	popfq
	leaq	16(%rsp), %rsp
	RET
SYM_CODE_END(adelie_careful_trampoline)
_ASM_NOKPROBE(adelie_careful_trampoline)

/* Above the copied arguments */
#define CALL_function	(8 * ADELIE_GUESSED_WORDS)
#define CALL_saved	(CALL_function + 8)

/*
 * Call the function with the registers that are saved at %rdi, and save them
 * again. %rbp is still the trampoline's.
 */
WAY_IN adelie_call_carefully
	pushq	%rbp
	pushq	%rdi
	subq	$CALL_saved, %rsp

	/* The number of stack arguments is a generous guess, which may reach a guard page. */
	xorl	%eax, %eax
.Lcopy:
	movq	SAVED_return + 8(%rdi, %rax), %rsi
	movq	%rsi, (%rsp, %rax)
	addl	$8, %eax
	cmpl	$CALL_function, %eax
	jne	.Lcopy
.Lcopied:
	_ASM_EXTABLE(.Lcopy, .Lcopied)

	/* Not before: a task that is preempted where it may fault can be migrated. */
	movl	FRAME_generation(%rbp), %eax
	movq	DELTAS(, %rax, 8), %rax
	addq	SAVED_function(%rdi), %rax
	movq	%rax, CALL_function(%rsp)

	pushq	SAVED_flags(%rdi)
	popfq
	movq	SAVED_rax(%rdi), %rax
	movq	SAVED_rsi(%rdi), %rsi
	movq	SAVED_r10(%rdi), %r10
	movq	SAVED_r11(%rdi), %r11
	movq	SAVED_rbp(%rdi), %rbp
	movq	SAVED_rdi(%rdi), %rdi
	call	adelie_careful_thunk

	pushfq
	pushq	%rdi
	movq	CALL_saved + 16(%rsp), %rdi
	popq	SAVED_rdi(%rdi)
	popq	SAVED_flags(%rdi)
	movq	%rax, SAVED_rax(%rdi)
	movq	%rsi, SAVED_rsi(%rdi)
	movq	%r10, SAVED_r10(%rdi)
	movq	%r11, SAVED_r11(%rdi)
	movq	%rbp, SAVED_rbp(%rdi)

	addq	$CALL_saved + 8, %rsp
	popq	%rbp
	RET
SYM_FUNC_END(adelie_call_carefully)
_ASM_NOKPROBE(adelie_call_carefully)

SYM_FUNC_START_LOCAL(adelie_careful_thunk)
	pushq	CALL_function + 8(%rsp)
	POP_AND_JUMP
SYM_FUNC_END(adelie_careful_thunk)
_ASM_NOKPROBE(adelie_careful_thunk)

/* For a BPF trampoline: go on at %r11, which is after a function's ftrace site and has no ENDBR. */
WAY_IN adelie_resume_function
	pushq	%r11
.Lend:
	ANNOTATE_NOENDBR
	POP_AND_JUMP
SYM_FUNC_END(adelie_resume_function)
_ASM_NOKPROBE(adelie_resume_function)

	.pushsection .rodata
	.balign 8
SYM_DATA(adelie_ways_in_end, .quad .Lend)
	.popsection
