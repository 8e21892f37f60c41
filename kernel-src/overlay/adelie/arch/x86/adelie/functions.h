/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_FUNCTIONS_H
#define _ADELIE_FUNCTIONS_H

#include "elf.h"
#include "load.h"

/**
 * struct adelie_function - a function in moving text, or the unlikely half of one
 * @section: index of its section
 * @offset: where it starts in the section
 * @size: its size if the plugin saw it, or else 0: it counts as assembly
 * @flags: those of its note
 * @stack_words: how many words of stack arguments it has, by its note
 * @cold: it is an unlikely half
 * @wrapper: index of its wrapper, or -1 if nothing takes its address
 */
struct adelie_function {
	unsigned int section;
	unsigned long offset;
	unsigned int size;
	unsigned int flags;
	unsigned int stack_words;
	bool cold;
	int wrapper;
};

/* Whether its wrapper has to pass every register in and out */
static inline bool adelie_needs_care(const struct adelie_function *fn)
{
	return !fn->size || fn->flags & ADELIE_OWN_CONVENTION;
}

int adelie_list_functions(struct adelie_load *load);
struct adelie_function *adelie_function_at(const struct adelie_load *load, unsigned int section,
					   unsigned long offset);
const struct adelie_function *adelie_c_around(const struct adelie_load *load,
					      unsigned int section, unsigned long offset);
int adelie_list_starts(struct adelie_load *load);
bool adelie_starts_function(const struct adelie_load *load, unsigned long addr);
unsigned int adelie_plain_functions(const struct adelie_load *load);

static inline unsigned long adelie_function_home(const struct adelie_load *load,
						 const struct adelie_function *fn)
{
	return load->sechdrs[fn->section].sh_addr + fn->offset;
}

#endif /* _ADELIE_FUNCTIONS_H */
