// SPDX-License-Identifier: GPL-2.0-only
/*
 * The list of a module's functions. The plugin's notes give those in C, even in
 * a file that was stripped, and the symbols give the rest.
 */
#include <linux/bsearch.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "elf.h"
#include "functions.h"

static int compare_places(const struct adelie_function *fn, unsigned int section,
			  unsigned long offset)
{
	if (fn->section != section)
		return fn->section < section ? -1 : 1;
	return (fn->offset > offset) - (fn->offset < offset);
}

/* A note comes before the symbols for the same place. */
static int compare_functions(const void *a, const void *b)
{
	const struct adelie_function *x = a, *y = b;

	return compare_places(x, y->section, y->offset) ?: !x->size - !y->size;
}

/* The last one that starts at or before @offset in @section, or NULL */
static struct adelie_function *function_before(const struct adelie_load *load,
					       unsigned int section, unsigned long offset)
{
	struct adelie_function *low = load->functions, *high = low + load->nr_functions;

	while (low < high) {
		struct adelie_function *middle = low + (high - low) / 2;

		if (compare_places(middle, section, offset) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low > load->functions && low[-1].section == section ? low - 1 : NULL;
}

/* The function that starts there, or NULL */
struct adelie_function *adelie_function_at(const struct adelie_load *load, unsigned int section,
					   unsigned long offset)
{
	struct adelie_function *fn = function_before(load, section, offset);

	return fn && fn->offset == offset && !fn->cold ? fn : NULL;
}

/* The C function, or the half of one, that covers that place; or NULL */
const struct adelie_function *adelie_c_around(const struct adelie_load *load,
					      unsigned int section, unsigned long offset)
{
	const struct adelie_function *fn = function_before(load, section, offset);

	return fn && offset - fn->offset < fn->size ? fn : NULL;
}

/* The padding before a function, or its unlikely half */
static bool is_fragment(const char *name)
{
	return strstarts(name, "__pfx_") || strstr(name, ".cold");
}

static int add_note(struct adelie_load *load, const struct adelie_reloc *reloc, void *data)
{
	const struct adelie_note *note = adelie_note_of(load, reloc);
	const size_t *room = data;

	if (note && (note->kind == ADELIE_NOTE_FUNCTION || note->kind == ADELIE_NOTE_COLD_PART) &&
	    adelie_section_moves(load, reloc->sym->st_shndx) && load->nr_functions < *room) {
		load->functions[load->nr_functions++] = (struct adelie_function){
			.section	= reloc->sym->st_shndx,
			.offset		= reloc->sym->st_value + reloc->rela->r_addend,
			.size		= note->size,
			.flags		= note->flags,
			.stack_words	= DIV_ROUND_UP(note->stack_bytes, sizeof(long)),
			.cold		= note->kind == ADELIE_NOTE_COLD_PART,
			.wrapper	= -1,
		};
	}
	return 0;
}

/* Fill in @load->functions, before the module is placed. */
int adelie_list_functions(struct adelie_load *load)
{
	Elf64_Sym *syms;
	unsigned int nr_syms = adelie_symbols(load, &syms), count = 0;
	size_t room = nr_syms + load->sechdrs[load->notes].sh_size / sizeof(struct adelie_note);
	struct adelie_function *fns = kvcalloc(room, sizeof(*fns), GFP_KERNEL);
	int err;

	if (!fns)
		return -ENOMEM;
	load->functions = fns;

	for (Elf64_Sym *sym = syms; sym < syms + nr_syms; sym++) {
		if (ELF64_ST_TYPE(sym->st_info) != STT_FUNC ||
		    !adelie_section_moves(load, sym->st_shndx) ||
		    is_fragment(adelie_symbol_name(load, sym)))
			continue;
		fns[load->nr_functions++] = (struct adelie_function){
			.section	= sym->st_shndx,
			.offset		= sym->st_value,
			.wrapper	= -1,
		};
	}
	err = adelie_walk_relocs(load, add_note, &room);
	if (err)
		return err;
	sort(fns, load->nr_functions, sizeof(*fns), compare_functions, NULL);

	/* Several names for one function share its wrapper. */
	for (unsigned int i = 0; i < load->nr_functions; i++) {
		if (!count || compare_places(&fns[count - 1], fns[i].section, fns[i].offset))
			fns[count++] = fns[i];
	}
	load->nr_functions = count;
	return 0;
}

static int compare_addresses(const void *a, const void *b)
{
	const unsigned long *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

/* Fill in @load->starts, once the module is placed. */
int adelie_list_starts(struct adelie_load *load)
{
	load->starts = kvcalloc(load->nr_functions, sizeof(*load->starts), GFP_KERNEL);
	if (!load->starts)
		return -ENOMEM;

	for (unsigned int i = 0; i < load->nr_functions; i++) {
		if (!load->functions[i].cold)
			load->starts[load->nr_starts++] = adelie_function_home(load, &load->functions[i]);
	}
	sort(load->starts, load->nr_starts, sizeof(*load->starts), compare_addresses, NULL);
	return 0;
}

bool adelie_starts_function(const struct adelie_load *load, unsigned long addr)
{
	return bsearch(&addr, load->starts, load->nr_starts, sizeof(addr), compare_addresses);
}

unsigned int adelie_plain_functions(const struct adelie_load *load)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < load->nr_functions; i++)
		count += !load->functions[i].cold && !(load->functions[i].flags & ADELIE_ENCRYPTS);
	return count;
}
