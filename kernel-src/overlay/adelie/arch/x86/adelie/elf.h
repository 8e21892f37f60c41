/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_ELF_H
#define _ADELIE_ELF_H

#include "../../../scripts/gcc-plugins/adelie_notes.h"
#include "load.h"

/* As adelie_notes.h lays it out */
struct adelie_note {
	u64 symbol;
	u32 kind;
	u32 flags;
	u32 size;
	u32 stack_bytes;
} __packed;

/* One relocation, and the section that it applies to */
struct adelie_reloc {
	Elf64_Rela *rela;
	Elf64_Sym *sym;
	unsigned int section;
};

typedef int adelie_reloc_fn(struct adelie_load *load, const struct adelie_reloc *reloc, void *data);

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

#endif /* _ADELIE_ELF_H */
