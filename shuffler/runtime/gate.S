/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The only code that stays in one place, because the kernel holds its address:
 * where a thread waits in a system call, and where a signal arrives. It is data
 * here, and is copied to a page of its own.
 *
 * Wherever it is interrupted, the stack pointer is at a return address.
 * signals.c resumes it from gate_park, gate_resume or gate_signal.
 */
#include <asm/unistd.h>

#include "abi.h"

/* Take the stack back, and follow it into the generation that it is in. */
.macro UNPARK thread
	lock andl $~PARKED, THREAD_STATE(\thread)
1:	testl	$BORROWED, THREAD_STATE(\thread)
	jz	2f
	pause
	jmp	1b
2:	movb	$1, THREAD_HAS_RUN(\thread)
	movq	THREAD_GS(\thread), %rcx
	wrgsbase %rcx
	xorl	%ecx, %ecx
.endm

	.section .rodata
	.globl gate_park, gate_syscall, gate_resume, gate_signal, gate_restorer, gate_exit, gate_end

gate_park:
	movq	%fs:TCB_THREAD, %r11
	movq	%rsp, THREAD_SLOT(%r11)
	movq	%rbp, THREAD_BP(%r11)
	movl	%eax, THREAD_CALL(%r11)
	lock orl $PARKED, THREAD_STATE(%r11)
	/* If the signal is on its way, wait for it here, where it interrupts no call. */
	testl	$ASKED, THREAD_STATE(%r11)
	jnz	gate_park
gate_syscall:
	syscall
gate_resume:
	movq	%fs:TCB_THREAD, %r11
	movb	$1, THREAD_CALLED(%r11)
	UNPARK	%r11
	jmp	*%gs:SLOT_RETURN

gate_signal:
	movq	%fs:TCB_THREAD, %r11
	UNPARK	%r11
	jmp	*%gs:SLOT_SIGNAL

/* A handler's return address, by which a signal frame is known. Nothing returns to it. */
gate_restorer:
	ud2

/* Once the thread is free, the code that it came from may be erased. */
gate_exit:
	movl	$FREE, THREAD_STATE(%rsi)
	movl	$__NR_exit, %eax
	syscall
gate_end:

	.section .note.GNU-stack, "", @progbits
