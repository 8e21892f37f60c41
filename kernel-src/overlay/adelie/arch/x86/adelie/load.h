/* SPDX-License-Identifier: GPL-2.0-only */
/* What the stages of loading share: the layout, the link, and the sweep with its checks. */
#ifndef _ADELIE_LOAD_H
#define _ADELIE_LOAD_H

#include <linux/elf.h>
#include <linux/xarray.h>

#include <asm/insn.h>

#include "../../../scripts/gcc-plugins/adelie_notes.h"
#include "core.h"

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

/* As adelie_notes.h lays it out */
struct adelie_note {
	u64 symbol;
	u32 kind;
	u32 flags;
	u32 size;
	u32 stack_bytes;
} __packed;

/**
 * struct adelie_load - the state of a module that is being loaded
 * @name: the module's name
 * @stays_home: where to write why it has to be loaded again, at home
 * @hdr: the loader's copy of the file
 * @sechdrs: its section headers
 * @symtab: index of the symbol table
 * @static_calls: index of .static_call.text, or 0
 * @notes: index of the plugin's notes, or 0
 * @placed: symbols hold addresses by now, and not offsets into their sections
 * @functions: sorted by section and offset
 * @nr_functions: how many
 * @nr_wrappers: how many of them have a wrapper
 * @wraps_assembly: some of those are assembly
 * @got: the slot of each value that is in the GOT
 * @got_used: how many slots are taken
 * @plt: the stub of each target that is in the PLT
 * @plt_used: how many stubs are taken
 */
struct adelie_load {
	const char *name;
	char *stays_home;
	Elf64_Ehdr *hdr;
	Elf64_Shdr *sechdrs;
	unsigned int symtab;
	unsigned int static_calls;
	unsigned int notes;
	bool placed;

	struct adelie_function *functions;
	unsigned int nr_functions;
	unsigned int nr_wrappers;
	bool wraps_assembly;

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

/**
 * struct adelie_site - one instruction of a module that has been placed and patched
 * @am: the module
 * @section: index of its section
 * @ip: its home address
 * @c: the C function that it is in, or NULL for assembly
 * @valid: it could be decoded. If not, it is one byte long.
 * @insn: what it decodes to
 */
struct adelie_site {
	struct adelie_module *am;
	unsigned int section;
	u8 *ip;
	const struct adelie_function *c;
	bool valid;
	struct insn insn;
};

typedef int adelie_site_fn(struct adelie_site *site, void *data);

static inline unsigned long adelie_next_ip(const struct adelie_site *site)
{
	return (unsigned long)site->ip + site->insn.length;
}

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
bool adelie_is_stripped(const struct adelie_load *load);
const struct adelie_note *adelie_note_of(const struct adelie_load *load,
					 const struct adelie_reloc *reloc);

/* The size of the buffer for the two adelie_name_*() functions */
#define ADELIE_NAME_SIZE	128

static inline bool adelie_is_got_reloc(const Elf64_Rela *rela)
{
	/* R_X86_64_GOTPCRELX and R_X86_64_REX_GOTPCRELX, which elf.h lacks */
	return ELF64_R_TYPE(rela->r_info) == R_X86_64_GOTPCREL ||
	       ELF64_R_TYPE(rela->r_info) == 41 || ELF64_R_TYPE(rela->r_info) == 42;
}

/* functions.c */
int adelie_list_functions(struct adelie_load *load);
struct adelie_function *adelie_function_at(const struct adelie_load *load, unsigned int section,
					   unsigned long offset);
const struct adelie_function *adelie_c_around(const struct adelie_load *load,
					      unsigned int section, unsigned long offset);
unsigned int adelie_plain_functions(const struct adelie_load *load);

static inline unsigned long adelie_function_home(const struct adelie_load *load,
						 const struct adelie_function *fn)
{
	return load->sechdrs[fn->section].sh_addr + fn->offset;
}

/* code.c */
bool adelie_is_replacement(const struct adelie_load *load, unsigned int section);
int adelie_walk_code(struct adelie_module *am, adelie_site_fn *fn, void *data);
#define ADELIE_NO_TARGET	ULONG_MAX
unsigned long adelie_branch_target(const struct adelie_site *site);
int adelie_reject_site(const struct adelie_site *site, const char *verb, const char *what,
		       const char *reason);

/* pointers.c */
int adelie_choose_wrappers(struct adelie_load *load);
struct adelie_function *adelie_taken_function(const struct adelie_load *load,
					      const struct adelie_reloc *reloc);
int adelie_check_imports(struct adelie_module *am);

/* entries.c */
int adelie_check_entries(struct adelie_module *am);

/* frames.c */
int adelie_check_frame(struct adelie_site *site);

/* home.c */
unsigned long adelie_draw_home(void);
int adelie_choose_place(struct module *mod, struct adelie_module *am);
int adelie_reject(const struct adelie_load *load, unsigned int section, unsigned long offset,
		  const char *verb, const char *what, const char *reason);

/* layout.c */
void adelie_load_free(struct adelie_module *am);

#endif /* _ADELIE_LOAD_H */
