/* SPDX-License-Identifier: GPL-2.0-only */
/* What the trampoline shares with C, which asserts each offset. */
#ifndef _ADELIE_TRAMPOLINE_H
#define _ADELIE_TRAMPOLINE_H

#include "../../../scripts/gcc-plugins/adelie_notes.h"

#define ADELIE_MAX_GENERATIONS	8192

/*
 * A stack's two records are 64 bytes each, and an address scales an index by 8
 * at most. So a stack goes by a handle, which is 8 times its number. Every
 * value of 16 bits is then within the tables.
 */
#define STACK_HANDLES		65536

#define VAULT_limits		0
#define VAULT_deltas		(8 * ADELIE_MAX_GENERATIONS)
#define VAULT_stacks		(16 * ADELIE_MAX_GENERATIONS)
#define VAULT_owners		(VAULT_stacks + 8 * STACK_HANDLES)

/* A call adds this to a count, and takes 1 off when it leaves. */
#define CALL_USES		0x40000000
#define CALL_ENTERS		(CALL_USES + 1)

/* In place of a number of words of arguments: the function has a careful wrapper */
#define WORDS_CAREFUL		(-1)

/* From the trampoline's %rbp. Only adelie_copying_trampoline() has the last. */
#define FRAME_generation	(-8)
#define FRAME_stack		(-16)
#define FRAME_bottom		(-24)

/* What careful.S keeps of a call: these registers, the wrapper's words and the return address */
#define SAVED_rax		0
#define SAVED_rsi		8
#define SAVED_rdi		16
#define SAVED_r10		24
#define SAVED_r11		32
#define SAVED_rbp		40
#define SAVED_flags		48
#define SAVED_route		56
#define SAVED_function		64
#define SAVED_return		72

/* From adelie_call_carefully()'s return address to that of the function */
#define CAREFUL_DEPTH		(8 * (3 + ADELIE_GUESSED_WORDS + 1))

#define TRAMPOLINE_CALLS	6

#ifdef __ASSEMBLY__

#define LIMITS			(adelie_vault + VAULT_limits)
#define DELTAS			(adelie_vault + VAULT_deltas)
#define OWNERS			(adelie_vault + VAULT_owners)

/* Without an ENDBR, so that no indirect branch can bring its own function */
.macro WAY_IN name:req
	SYM_START(\name, SYM_L_GLOBAL, SYM_F_ALIGN)
	ANNOTATE_NOENDBR
.endm

#else

/**
 * struct adelie_frame - what the trampoline keeps below its %rbp, on the caller's stack
 * @stack: the handle of the pooled stack that the call has taken, less STACK_HANDLES; or 0
 * @generation: the number of the one that the call is counted in, or 0 if it was abandoned
 */
struct adelie_frame {
	long stack;
	unsigned long generation;
};

extern const char adelie_trampoline[], adelie_copying_trampoline[];
extern const char adelie_chaining_trampoline[], adelie_jump[];
extern const char adelie_careful_trampoline[], adelie_careful_jump[];

/* Those lie in a row, from adelie_trampoline() to here. */
extern const unsigned long adelie_ways_in_end;

/* Where each of the trampolines' calls to a function starts and ends */
extern const struct {
	unsigned long start, end;
} adelie_call_sites[TRAMPOLINE_CALLS];

#endif /* __ASSEMBLY__ */
#endif /* _ADELIE_TRAMPOLINE_H */
