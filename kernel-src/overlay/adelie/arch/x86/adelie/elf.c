// SPDX-License-Identifier: GPL-2.0-only
/* Reading the file of a module that is being loaded, and naming places in it. */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/printk.h>
#include <linux/sizes.h>
#include <linux/string.h>

#include "elf.h"

const char *adelie_section_name(const struct adelie_load *load, unsigned int section)
{
	return (void *)load->hdr + load->sechdrs[load->hdr->e_shstrndx].sh_offset +
	       load->sechdrs[section].sh_name;
}

/* The index of the section, or 0 if it is absent or empty */
unsigned int adelie_find_section(const struct adelie_load *load, const char *name)
{
	for (unsigned int i = 1; i < load->hdr->e_shnum; i++) {
		if (load->sechdrs[i].sh_size && !strcmp(adelie_section_name(load, i), name))
			return i;
	}
	return 0;
}

/* Returns their number. The loader moves the table, so do not keep the pointer. */
unsigned int adelie_symbols(const struct adelie_load *load, Elf64_Sym **syms)
{
	const Elf64_Shdr *symtab = &load->sechdrs[load->symtab];

	*syms = (Elf64_Sym *)symtab->sh_addr;
	return symtab->sh_size / sizeof(**syms);
}

const char *adelie_symbol_name(const struct adelie_load *load, const Elf64_Sym *sym)
{
	return (char *)load->sechdrs[load->sechdrs[load->symtab].sh_link].sh_addr + sym->st_name;
}

/* Whether this is a section of code that would run from an alias */
bool adelie_section_moves(const struct adelie_load *load, unsigned int section)
{
	const unsigned long text = SHF_ALLOC | SHF_EXECINSTR;

	return section != SHN_UNDEF && section < load->hdr->e_shnum &&
	       section != load->static_calls &&
	       (load->sechdrs[section].sh_flags & text) == text;
}

/* Where @sym is in its section */
unsigned long adelie_symbol_offset(const struct adelie_load *load, const Elf64_Sym *sym)
{
	return sym->st_value - (load->placed ? load->sechdrs[sym->st_shndx].sh_addr : 0);
}

/* Debug information is the bulk of a module's relocations, and is never loaded. */
static bool matters(const struct adelie_load *load, unsigned int section)
{
	const char *name = adelie_section_name(load, section);

	return load->sechdrs[section].sh_flags & SHF_ALLOC ||
	       !strcmp(name, ".data..percpu") || section == load->notes;
}

/* Call @fn for each relocation, until it returns an error. */
int adelie_walk_relocs(struct adelie_load *load, adelie_reloc_fn *fn, void *data)
{
	Elf64_Sym *syms;
	unsigned int nr_syms = adelie_symbols(load, &syms);

	for (unsigned int i = 1; i < load->hdr->e_shnum; i++) {
		const Elf64_Shdr *shdr = &load->sechdrs[i];
		struct adelie_reloc reloc = { (Elf64_Rela *)shdr->sh_addr, NULL, shdr->sh_info };

		if (shdr->sh_type != SHT_RELA || shdr->sh_flags & SHF_RELA_LIVEPATCH ||
		    reloc.section >= load->hdr->e_shnum || !matters(load, reloc.section))
			continue;

		for (size_t n = shdr->sh_size / sizeof(Elf64_Rela); n; n--, reloc.rela++) {
			unsigned int sym = ELF64_R_SYM(reloc.rela->r_info);
			int err;

			if (sym >= nr_syms ||
			    reloc.rela->r_offset >= load->sechdrs[reloc.section].sh_size) {
				pr_err("%s: %s is damaged: build the module again\n",
				       load->name, adelie_section_name(load, i));
				return -ENOEXEC;
			}
			reloc.sym = &syms[sym];
			err = fn(load, &reloc, data);
			if (err)
				return err;
		}
	}
	return 0;
}

/*
 * Write the name of the last symbol at or before @value, in @section or, if
 * that is 0, anywhere. Returns false if there is none.
 */
static bool name_value(const struct adelie_load *load, unsigned int section,
		       unsigned long value, char *buf)
{
	Elf64_Sym *syms, *best = NULL;
	unsigned int nr_syms = adelie_symbols(load, &syms);

	for (Elf64_Sym *sym = syms; sym < syms + nr_syms; sym++) {
		if (!sym->st_name || sym->st_shndx == SHN_ABS || sym->st_value > value ||
		    (section && sym->st_shndx != section))
			continue;
		if (!best || sym->st_value > best->st_value)
			best = sym;
	}
	/* A large offset would not help, and would be close to an address. */
	if (!best || value - best->st_value > SZ_1M)
		return false;

	if (value == best->st_value)
		strscpy(buf, adelie_symbol_name(load, best), ADELIE_NAME_SIZE);
	else
		snprintf(buf, ADELIE_NAME_SIZE, "%s+%#lx", adelie_symbol_name(load, best),
			 value - (unsigned long)best->st_value);
	return true;
}

const char *adelie_name_offset(const struct adelie_load *load, unsigned int section,
			       unsigned long offset, char *buf)
{
	unsigned long base = load->placed ? load->sechdrs[section].sh_addr : 0;

	if (!name_value(load, section, base + offset, buf))
		snprintf(buf, ADELIE_NAME_SIZE, "%s+%#lx", adelie_section_name(load, section),
			 offset);
	return buf;
}

/* Name an address after one of the module's own symbols, or one that it imports. */
const char *adelie_name_address(const struct adelie_load *load, unsigned long addr, char *buf)
{
	return name_value(load, 0, addr, buf) ? buf : "an unnamed address";
}

/* Every module has local symbols for its licence and its version, until it is stripped. */
bool adelie_is_stripped(const struct adelie_load *load)
{
	Elf64_Sym *syms;
	unsigned int nr_syms = adelie_symbols(load, &syms);

	for (Elf64_Sym *sym = syms; sym < syms + nr_syms; sym++) {
		if (strstarts(adelie_symbol_name(load, sym), "__UNIQUE_ID_"))
			return false;
	}
	return true;
}

/* The note whose symbol this is, or NULL */
const struct adelie_note *adelie_note_of(const struct adelie_load *load,
					 const struct adelie_reloc *reloc)
{
	const Elf64_Shdr *shdr = &load->sechdrs[reloc->section];

	if (reloc->section != load->notes ||
	    reloc->rela->r_offset + sizeof(struct adelie_note) > shdr->sh_size)
		return NULL;
	return (void *)shdr->sh_addr + reloc->rela->r_offset;
}
