/* SPDX-License-Identifier: GPL-2.0-only */
/* What the trampoline shares with C. generation.c asserts each offset. */
#ifndef _ADELIE_TRAMPOLINE_H
#define _ADELIE_TRAMPOLINE_H

#include "../../../scripts/gcc-plugins/adelie_notes.h"

#define ENTRY_module		0
#define ENTRY_function		8
#define ENTRY_stack_words	16

/* In place of a number of words: the function has a careful wrapper */
#define ENTRY_CAREFUL		(-1)

#define MODULE_generation	0
#define MODULE_stack_limit	8

#define GENERATION_calls	0
#define GENERATION_delta	8
#define GENERATION_retired	16
#define GENERATION_module	40

#define CALLS_entered		0
#define CALLS_left		8

#define STACK_top		0
#define STACK_link		8

/* From the trampoline's %rbp */
#define FRAME_stack		(-16)
#define FRAME_generation	(-8)

/* What careful.S keeps of a call: these registers, then the entry and the return address */
#define SAVED_rax		0
#define SAVED_rsi		8
#define SAVED_rdi		16
#define SAVED_r10		24
#define SAVED_r11		32
#define SAVED_rbp		40
#define SAVED_flags		48
#define SAVED_entry		56
#define SAVED_return		64

/* From adelie_call_carefully()'s return address to that of the function */
#define CAREFUL_DEPTH		(8 * (3 + ADELIE_GUESSED_WORDS + 1))

#ifdef __ASSEMBLY__

/* Without an ENDBR, so that no indirect branch can bring its own entry */
.macro WAY_IN name:req
	SYM_START(\name, SYM_L_GLOBAL, SYM_F_ALIGN)
	ANNOTATE_NOENDBR
.endm

#else

/**
 * struct adelie_entry - what a wrapper passes to the trampoline
 * @module: the module that the function is in
 * @function: the function's home address
 * @stack_words: how many words of stack arguments to copy, or ENTRY_CAREFUL
 */
struct adelie_entry {
	struct adelie_module *module;
	unsigned long function;
	long stack_words;
};

/**
 * struct adelie_frame - what the trampoline keeps below its %rbp, on the caller's stack
 * @stack: the pooled stack that the call has taken, or NULL
 * @generation: the one that the call is counted in
 */
struct adelie_frame {
	struct adelie_stack *stack;
	struct adelie_generation *generation;
};

extern const char adelie_trampoline[], adelie_chaining_trampoline[], adelie_jump[];
extern const char adelie_careful_trampoline[], adelie_careful_jump[];
/* The start and the end of the trampoline's call to the function, and the end of its other call */
extern const unsigned long adelie_call_start, adelie_call_end, adelie_careful_call_end;

#endif /* __ASSEMBLY__ */
#endif /* _ADELIE_TRAMPOLINE_H */
