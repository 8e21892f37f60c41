/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways into and out of the runtime's C code. This is shuffled too, so each
 * function starts by encrypting its return address, and a `ret` decrypts it.
 */
#include <asm/unistd.h>

#include "abi.h"

.macro BEGIN name
	.globl \name
	.hidden \name
	.type \name, @function
\name:	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size \name, . - \name
.endm

/* Zero the stack below \top. Changes rax, rcx and rdi. */
.macro SCRUB top, bytes=SCRUB_BYTES
	leaq	-\bytes(\top), %rdi
	movl	$\bytes / 8, %ecx
	xorl	%eax, %eax
	rep stosq
.endm

/* Call on_NAME() with a struct registers. C code uses no vector register. */
.macro HOOK name, is_syscall=0
BEGIN hook_\name
	pushq	%rbp
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbp, -16
	movq	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	.irp register, r15, r14, r13, r12, rbx, r11, rcx, rax, r9, r8, r10, rdx, rsi, rdi
	pushq	%\register
	.endr
	.if \is_syscall
	movq	%fs:TCB_THREAD, %rdi
	movb	$0, THREAD_CALLED(%rdi)
	.endif
	movq	%rsp, %rdi
	andq	$-16, %rsp
	call	on_\name
	.if \is_syscall
	.globl hook_syscall_done
	.hidden hook_syscall_done
hook_syscall_done:
	.else
	SCRUB	%rsp
	.endif
	leaq	-112(%rbp), %rsp
	.irp register, rdi, rsi, rdx, r10, r8, r9, rax, rcx, r11, rbx, r12, r13, r14, r15
	popq	%\register
	.endr
	popq	%rbp
	.cfi_def_cfa %rsp, 8
	.cfi_same_value %rbp
	ret
END hook_\name
.endm

	.text
HOOK syscall, is_syscall=1
HOOK after_clone
HOOK original
HOOK new_setjmp
HOOK catch_up
HOOK reveal
HOOK conceal
HOOK refuse
HOOK leave
HOOK arrive

/* Interpreters call setjmp for each protected call, mostly from a few places. */
BEGIN hook_setjmp
	pushq	%rax
	.cfi_adjust_cfa_offset 8
	movzbl	16(%rsp), %eax
	movq	%gs:SLOT_CALLERS(, %rax, 8), %rax
	cmpl	16(%rsp), %eax
	jne	1f
	shrq	$32, %rax
	jz	1f
	addq	arena(%rip), %rax
	movq	%rax, 16(%rsp)
	popq	%rax
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_adjust_cfa_offset 8
1:	popq	%rax
	.cfi_adjust_cfa_offset -8
	jmp	hook_new_setjmp
END hook_setjmp

BEGIN _start
	.cfi_undefined %rip
	movq	%rsp, %rdi
	call	start
END _start

BEGIN enter_generation
	wrgsbase %rdi
	movq	%rsi, %rsp
	jmp	*%gs:SLOT_START
END enter_generation

BEGIN hook_start
	.cfi_undefined %rip
	movq	%rsp, %rdi
	call	on_start
END hook_start

BEGIN enter_program
	.cfi_undefined %rip
	movq	%rsi, %rsp
	movq	%rdi, %r8
	/* Set-up left addresses of code all over the stack. */
	leaq	-16384(%rsp), %rdi
	movl	$16384 / 8, %ecx
	xorl	%eax, %eax
	rep stosq
	xorl	%edx, %edx	/* There is no function for atexit(). */
	jmp	*%r8
END enter_program

BEGIN just_return
	ret
END just_return

BEGIN park6
	movq	%rdi, %rax
	movq	%rsi, %rdi
	movq	%rdx, %rsi
	movq	%rcx, %rdx
	movq	%r8, %r10
	movq	%r9, %r8
	movq	8(%rsp), %r9
	jmp	*%gs:SLOT_GATE_PARK
END park6

/* The frames below this one stay in the old code, and end before the gate leads to the new. */
BEGIN move_self
	movq	%rsp, THREAD_SLOT(%rdi)
	movq	%rbp, THREAD_BP(%rdi)
	subq	$8, %rsp
	.cfi_adjust_cfa_offset 8
	call	move_stack
	addq	$8, %rsp
	.cfi_adjust_cfa_offset -8
	SCRUB	%rsp
	jmp	*%gs:SLOT_GATE_RESUME
END move_self

BEGIN return_from_signal
	movq	%rdi, %rdx
	SCRUB	%rsi, SIGNAL_SCRUB_BYTES
	movq	%rdx, %rsp
	movl	$__NR_rt_sigreturn, %eax
	syscall
	ud2
END return_from_signal

BEGIN leave_thread
	xchgq	%rdi, %rsi
	jmp	*%gs:SLOT_GATE_EXIT
END leave_thread

/* Start the shuffling thread. */
BEGIN spawn
	movq	%rcx, %r8
	movq	%rdx, %r10
	movl	$__NR_clone, %eax
	syscall
	xorl	%ecx, %ecx
	cmpq	%rsp, %rsi	/* A filter can make it return 0 with no child. */
	je	spawned
	ret
END spawn

BEGIN spawned
	.cfi_undefined %rip
	call	run_shuffler
	ud2
END spawned

/* Call the handler as the kernel would, with its context just above its return address. */
BEGIN call_handler
	pushq	%rbp
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbp, -16
	movq	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	pushq	%rdx
	pushq	%rdi
	subq	$CONTEXT_ROOM, %rsp
	movq	%rsi, %r8
	movq	%rcx, %r9
	movq	%rdx, %rsi
	movq	%rsp, %rdi
	movl	$CONTEXT_BYTES / 8, %ecx
	rep movsq
	movq	-16(%rbp), %rdi
	movq	%r8, %rsi
	movq	%rsp, %rdx
	xorl	%eax, %eax
	call	*%r9
	.globl call_handler_done
	.hidden call_handler_done
call_handler_done:
	movq	%rsp, %rsi
	movq	-8(%rbp), %rdi
	movl	$CONTEXT_BYTES / 8, %ecx
	rep movsq
	leave
	.cfi_def_cfa %rsp, 8
	.cfi_same_value %rbp
	ret
END call_handler

/* One for each function of the vDSO, which has no encryption and no rows to unwind it by */
.irp index, 0, 1, 2, 3, 4
BEGIN call_vdso\index
	pushq	%rbp
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbp, -16
	movq	%fs:TCB_THREAD, %rbp
	.rept 2		/* The second aligns the stack. */
	pushq	THREAD_VDSO_SP(%rbp)
	.cfi_adjust_cfa_offset 8
	.endr
	movq	%rsp, THREAD_VDSO_SP(%rbp)
	call	*%gs:SLOT_VDSO + 8 * \index
	.rept 2
	popq	THREAD_VDSO_SP(%rbp)
	.cfi_adjust_cfa_offset -8
	.endr
	popq	%rbp
	.cfi_adjust_cfa_offset -8
	.cfi_same_value %rbp
	ret
END call_vdso\index
.endr

	.section .note.GNU-stack, "", @progbits
