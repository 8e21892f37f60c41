/* SPDX-License-Identifier: GPL-2.0-only */
/* What the trampoline shares with C. generation.c asserts each offset. */
#ifndef _ADELIE_TRAMPOLINE_H
#define _ADELIE_TRAMPOLINE_H

#define ENTRY_module		0
#define ENTRY_function		8
#define ENTRY_stack_words	16

#define MODULE_generation	0
#define MODULE_stack_limit	8

#define GENERATION_calls	0
#define GENERATION_delta	8
#define GENERATION_retired	16

#define CALLS_entered		0
#define CALLS_left		8

#define STACK_top		0
#define STACK_link		8

/* From the trampoline's %rbp */
#define FRAME_stack		(-16)
#define FRAME_generation	(-8)

#ifndef __ASSEMBLY__

/**
 * struct adelie_entry - what a wrapper passes to the trampoline in %r11
 * @module: the module that the function is in
 * @function: the function's home address
 * @stack_words: how many words of stack arguments to copy
 */
struct adelie_entry {
	struct adelie_module *module;
	unsigned long function;
	unsigned long stack_words;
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

extern const char adelie_trampoline[], adelie_jump[];
/* The start and the end of the trampoline's call to the function */
extern const unsigned long adelie_call_start, adelie_call_end;

#endif /* __ASSEMBLY__ */
#endif /* _ADELIE_TRAMPOLINE_H */
