/* SPDX-License-Identifier: GPL-2.0-only */
/* What the stages of loading share: layout.c, link.c, sweep.c and stubs.c. */
#ifndef _ADELIE_LOAD_H
#define _ADELIE_LOAD_H

#include <linux/elf.h>
#include <linux/xarray.h>

#include "core.h"

/**
 * struct adelie_function - a function symbol in moving text
 * @section: index of its section
 * @offset: where it starts in the section
 * @stack_words: how many words of stack arguments its wrapper copies
 * @wrapper: index of its wrapper, or -1 if nothing takes its address
 * @plain: it is called, and leaves its return address unencrypted
 */
struct adelie_function {
	unsigned int section;
	unsigned long offset;
	unsigned int stack_words;
	int wrapper;
	bool plain;
};

/**
 * struct adelie_load - the state of a module that is being loaded
 * @name: the module's name
 * @movable: it was built to move, and so is refused if it cannot run far
 * @hdr: the loader's copy of the file
 * @sechdrs: its section headers
 * @symtab: index of the symbol table
 * @static_calls: index of .static_call.text, or 0
 * @placed: symbols hold addresses by now, and not offsets into their sections
 * @functions: sorted by section and offset
 * @nr_functions: how many
 * @nr_wrappers: how many of them have a wrapper
 * @got: the slot of each value that is in the GOT
 * @got_used: how many slots are taken
 * @plt: the stub of each target that is in the PLT
 * @plt_used: how many stubs are taken
 */
struct adelie_load {
	const char *name;
	bool movable;
	Elf64_Ehdr *hdr;
	Elf64_Shdr *sechdrs;
	unsigned int symtab;
	unsigned int static_calls;
	bool placed;

	struct adelie_function *functions;
	unsigned int nr_functions;
	unsigned int nr_wrappers;

	struct xarray got;
	unsigned int got_used;
	struct xarray plt;
	unsigned int plt_used;
};

/* One relocation, and the section that it applies to */
struct adelie_reloc {
	Elf64_Rela *rela;
	Elf64_Sym *sym;
	unsigned int section;
};

typedef int adelie_reloc_fn(struct adelie_load *load, const struct adelie_reloc *reloc, void *data);

/* elf.c */
const char *adelie_section_name(const struct adelie_load *load, unsigned int section);
unsigned int adelie_find_section(const struct adelie_load *load, const char *name);
unsigned int adelie_symbols(const struct adelie_load *load, Elf64_Sym **syms);
const char *adelie_symbol_name(const struct adelie_load *load, const Elf64_Sym *sym);
bool adelie_section_moves(const struct adelie_load *load, unsigned int section);
unsigned long adelie_symbol_offset(const struct adelie_load *load, const Elf64_Sym *sym);
int adelie_walk_relocs(struct adelie_load *load, adelie_reloc_fn *fn, void *data);
const char *adelie_name_offset(const struct adelie_load *load, unsigned int section,
			       unsigned long offset, char *buf);
const char *adelie_name_address(const struct adelie_load *load, unsigned long addr, char *buf);
int adelie_refuse(const struct adelie_load *load, unsigned int section, unsigned long offset,
		  const char *verb, const char *what, const char *reason);

/* The size of the buffer for the two adelie_name_*() functions */
#define ADELIE_NAME_SIZE	128

static inline bool adelie_is_got_reloc(const Elf64_Rela *rela)
{
	/* R_X86_64_GOTPCRELX and R_X86_64_REX_GOTPCRELX, which elf.h lacks */
	return ELF64_R_TYPE(rela->r_info) == R_X86_64_GOTPCREL ||
	       ELF64_R_TYPE(rela->r_info) == 41 || ELF64_R_TYPE(rela->r_info) == 42;
}

/* functions.c */
#define ADELIE_ARGS_SECTION	".adelie.args"
int adelie_find_functions(struct adelie_load *load);
struct adelie_function *adelie_taken_function(const struct adelie_load *load,
					      const struct adelie_reloc *reloc);
unsigned int adelie_plain_functions(const struct adelie_load *load);

static inline unsigned long adelie_function_home(const struct adelie_load *load,
						 const struct adelie_function *fn)
{
	return load->sechdrs[fn->section].sh_addr + fn->offset;
}

/* home.c */
unsigned long adelie_draw_home(void);
unsigned long adelie_draw_in_zone(void);
const char *adelie_reason_to_stay(struct module *mod, const struct adelie_load *load);
bool adelie_may_settle_for_home(const struct adelie_load *load);
bool adelie_settle_for_home(struct adelie_module *am, int err);

/* layout.c */
void adelie_load_free(struct adelie_module *am);

#endif /* _ADELIE_LOAD_H */
