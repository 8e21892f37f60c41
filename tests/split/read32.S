/* SPDX-License-Identifier: GPL-2.0-only */
/* A 32-bit program that reads its standard input through the vDSO, so by SYSENTER or SYSCALL. */
#define AT_SYSINFO 32

	.globl	_start
_start:
	popl	%eax			/* argc */
	leal	4(%esp,%eax,4), %esp
1:	popl	%eax			/* The environment */
	testl	%eax, %eax
	jnz	1b
2:	popl	%eax			/* The auxiliary vector */
	popl	%esi
	cmpl	$AT_SYSINFO, %eax
	jne	2b

	movl	$3, %eax		/* read */
	xorl	%ebx, %ebx
	movl	%esp, %ecx
	movl	$1, %edx
	call	*%esi
	movl	$1, %eax		/* exit */
	call	*%esi

	.section .note.GNU-stack, "", @progbits
