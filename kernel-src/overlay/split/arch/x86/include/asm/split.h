/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ASM_X86_SPLIT_H
#define _ASM_X86_SPLIT_H

/*
 * The padding before a C function starts with its header, a NOP that holds
 * four bytes. For a hardened function they are SPLIT_MARKER. For a base
 * function they are the distance to its twin. The rewriter knows these too.
 */
#define SPLIT_HEADER_OPCODE	"\x0f\x1f\x80"
#define SPLIT_HEADER_VALUE	13	/* bytes before the function */
#define SPLIT_MARKER		0x6d1f5ad3

/* Hardened code does not start a function in this much of a stack's low end. */
#define SPLIT_STACK_RESERVE	4096

#if defined(__ASSEMBLY__) && !defined(LINKER_SCRIPT)
/* The padding of a routine in assembly that may be called through a pointer */
.macro SPLIT_MARKED_PADDING
	.balign 16, 0x90
	.ascii SPLIT_HEADER_OPCODE
	.long SPLIT_MARKER
	.skip 9, 0x90
.endm
#endif

#endif /* _ASM_X86_SPLIT_H */
