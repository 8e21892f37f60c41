/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Code that is correct, and goes beyond the ABI or what compilers usually write.
 * Each exported function returns 42. programs/conventions.c calls the one that is named.
 */
#include <asm/unistd.h>

.macro FUNCTION name
	.text
	.p2align 4
	.type \name, @function
\name:	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro CASE name
	.section .rodata
.Lname\@: .asciz "\name"
	.section cases, "aw"
	.quad .Lname\@, \name
	FUNCTION \name
.endm

.macro SAVE register
	pushq	\register
	.cfi_adjust_cfa_offset 8
.endm

.macro RESTORE register
	popq	\register
	.cfi_adjust_cfa_offset -8
.endm

/* A function that uses the stack is not copied into its callers. */
.macro USE_STACK
	SAVE	%rbx
	RESTORE	%rbx
.endm

.macro POINTER name, target
	.data
	.p2align 3
\name:	.quad \target
	.text
.endm

/* Return 42 if the register holds the label's address. */
.macro EXPECT register, label
	leaq	\label(%rip), %rsi
	subq	%rsi, \register
	leaq	42(\register), %rax
	ret
.endm

/* The flags */

FUNCTION set_carry
	USE_STACK
	stc
	ret
END set_carry
POINTER to_set_carry, set_carry

FUNCTION add_carry
	USE_STACK
	movl	$41, %eax
	adcl	$0, %eax
	ret
END add_carry
POINTER to_add_carry, add_carry

FUNCTION idle
	USE_STACK
	ret
END idle
POINTER to_idle, idle

FUNCTION relay_carry
	call	set_carry
	jmp	idle
END relay_carry

/* Its first way is copied, and the other goes on to return the flags as they are. */
FUNCTION partly_copied
	cmpl	$1, %edi
	jb	1f
	ret
1:	USE_STACK
	ret
END partly_copied

.macro CARRY_CASE name, first, second=nop
CASE \name
	\first
	\second
	movl	$41, %eax
	adcl	$0, %eax
	ret
END \name
.endm

CARRY_CASE flags_returned, "call set_carry"
CARRY_CASE flags_relayed, "call relay_carry"
CARRY_CASE flags_kept, stc, "call idle"
CARRY_CASE flags_from_a_copy, "xorl %edi, %edi", "call partly_copied"
CARRY_CASE flags_from_a_pointer, "call *to_set_carry(%rip)"
CARRY_CASE flags_from_a_tail_call, "call jump_to_set_carry"

FUNCTION jump_to_set_carry
	jmp	*to_set_carry(%rip)
END jump_to_set_carry

CASE flags_passed
	stc
	call	add_carry
	ret
END flags_passed

FUNCTION jump_to_add_carry
	jmp	*to_add_carry(%rip)
END jump_to_add_carry

CASE flags_passed_to_a_pointer
	stc
	call	*to_add_carry(%rip)
	movl	%eax, %edx
	stc
	call	jump_to_add_carry
	leal	-42(%rax, %rdx), %eax
	ret
END flags_passed_to_a_pointer

CASE flags_pushed
	call	set_carry
	pushfq
	popq	%rax
	andl	$1, %eax
	addl	$41, %eax
	ret
END flags_pushed

CASE flags_over_a_system_call
	movl	$__NR_getpid, %eax
	stc
	syscall
	movl	$41, %eax
	adcl	$0, %eax
	ret
END flags_over_a_system_call

/* r11 and the red zone */

FUNCTION hot_and_cold
	leaq	.Llabels(%rip), %rdx
	movl	$40, %r11d
	movq	$2, -128(%rsp)
	xorl	%eax, %eax
	jz	hot_and_cold.cold
.Lsum:	movq	%r11, %rax
	addq	-128(%rsp), %rax
	ret
END hot_and_cold
POINTER .Llabels, .Lsum

CASE goto_in_a_cold_part
	jmp	hot_and_cold
END goto_in_a_cold_part

FUNCTION hot_and_cold.cold
	jmp	*(%rdx, %rax, 8)
END hot_and_cold.cold

CASE goto_to_a_cold_part
	movl	$42, %r11d
	movq	%r11, %rcx
	leaq	.Lcold(%rip), %rdx
	jmp	*(%rdx)
END goto_to_a_cold_part

FUNCTION goto_to_a_cold_part.cold
	xorl	%eax, %eax
	jz	1f
1:	movl	%r11d, %eax
	ret
END goto_to_a_cold_part.cold
POINTER .Lcold, goto_to_a_cold_part.cold

CASE goto_by_a_variable
	movl	$42, %r11d
	movq	%r11, %rcx
	jmp	*.Lvariable(%rip)
.Lgone:	movl	%r11d, %eax
	ret
END goto_by_a_variable
POINTER .Lvariable, .Lgone

CASE goto_by_the_stack
	movl	$42, %r11d
	leaq	1f(%rip), %rax
	movq	%rax, -16(%rsp)
	jmp	*-16(%rsp)
1:	movl	%r11d, %eax
	ret
END goto_by_the_stack

CASE goto_by_r11
	leaq	.Lrelay(%rip), %r11
	jmp	*(%r11)
.Lhop:	jmp	*8(%r11)
.Lhome:	movl	$42, %eax
	ret
END goto_by_r11
POINTER .Lrelay, ".Lhop, .Lhome"

/* GCC keeps a value in r11 across a function that it knows to leave it alone. */
FUNCTION only_goes
	jmp	*.Lonly(%rip)
.Lback:	ret
END only_goes
POINTER .Lonly, .Lback

FUNCTION jump_to_idle
	jmp	*to_idle(%rip)
END jump_to_idle

.macro R11_CASE name, call
CASE \name
	movl	$42, %r11d
	cmpl	$0, %r11d
	\call
	xorl	%eax, %eax
	jz	1f
1:	movl	%r11d, %eax
	ret
END \name
.endm

R11_CASE r11_over_a_goto, "call only_goes"
R11_CASE r11_over_a_call, "call *to_idle(%rip)"
R11_CASE r11_over_a_tail_call, "call jump_to_idle"

FUNCTION take_r11
	xorl	%eax, %eax
	jz	1f
1:	movl	%r11d, %eax
	ret
END take_r11
POINTER to_take_r11, take_r11

CASE r11_passed
	movl	$42, %r11d
	call	*to_take_r11(%rip)
	ret
END r11_passed

CASE case_reads_its_address
	leaq	.Lcases(%rip), %rdx
	xorl	%eax, %eax
	movslq	(%rdx, %rax, 4), %rcx
	addq	%rdx, %rcx
	jmp	*%rcx
.Lcase:	EXPECT	%rcx, .Lcase
END case_reads_its_address
	.section .rodata
.Lcases: .long .Lcase - .Lcases

/* Return addresses */

CASE fences
	lock orq $0, (%rsp)
	lock addl $0, (%rsp)
	shlq	$0, (%rsp)
	notq	(%rsp)
	notq	(%rsp)
	prefetcht0 (%rsp)
	movl	$42, %eax
	ret
END fences

.macro READ_CASE name, first, second=nop, third=nop
FUNCTION read_\name
	xorl	%eax, %eax
	\first
	\second
	\third
	ret
END read_\name
CASE \name
	call	read_\name
1:	EXPECT	%rax, 1b
END \name
.endm

READ_CASE address_added, "addq (%rsp), %rax"
READ_CASE address_in_a_vector, "movq (%rsp), %xmm1", "movq %xmm1, %rax"
READ_CASE address_in_halves, "movl 4(%rsp), %eax; shlq $32, %rax", "movl (%rsp), %ecx", "orq %rcx, %rax"
READ_CASE address_pushed, "SAVE (%rsp)", "RESTORE %rax"
READ_CASE address_after_a_push, "pushq %rbx", "movq 8(%rsp), %rax", "popq %rbx"
READ_CASE address_popped, "RESTORE %rax", "jmp *%rax"

FUNCTION read_outer_address
	SAVE	%rbp
	.cfi_offset %rbp, -16
	movq	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	movq	(%rbp), %r8
	popq	%rbp
	.cfi_def_cfa %rsp, 8
	xorl	%eax, %eax
	addq	8(%r8), %rax
	ret
END read_outer_address

READ_CASE address_further_out, "pushq %rbp; movq %rsp, %rbp", "call read_outer_address", "popq %rbp"

CASE address_left_behind
	call	idle
1:	movq	-8(%rsp), %rax
	EXPECT	%rax, 1b
END address_left_behind

CASE own_address
	call	1f
1:	popq	%rax
	EXPECT	%rax, 1b
END own_address

/* Inline assembly has no unwind data for what it pushes. */
CASE pushed_word_changed
	pushq	$40
	addq	$2, (%rsp)
	popq	%rax
	ret
END pushed_word_changed

FUNCTION skip_two_bytes
	addq	$2, (%rsp)
	ret
END skip_two_bytes

CASE address_changed
	movl	$42, %eax
	call	skip_two_bytes
	xorl	%eax, %eax
	ret
END address_changed

CASE stack_switched
	leaq	.Lown_stack(%rip), %rax
	movq	%rsp, (%rax)
	movq	%rax, %rsp
	popq	%rsp
	movl	$42, %eax
	ret
END stack_switched
	.bss
	.p2align 4
	.zero	65536
.Lown_stack: .zero 8

/* Neither a type nor unwind data */
	.text
untyped:
	pushq	%rbp
	leaq	(%rsp), %rbp
	andq	$-64, %rsp
	call	idle
	leave
	movl	$42, %eax
	ret
POINTER to_untyped, untyped

CASE call_of_a_bare_label
	call	*to_untyped(%rip)
	ret
END call_of_a_bare_label

	.section .note.GNU-stack, "", @progbits
