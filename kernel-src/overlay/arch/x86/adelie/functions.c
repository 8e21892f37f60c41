// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which functions of a module that runs far need a wrapper.
 *
 * The loader sees every place that takes an address, because each has a
 * relocation. Any that takes the address of a function gets that function's one
 * wrapper in its stead, so function pointers still compare equal, and stay
 * valid across moves. There is no such stand-in for the middle of a function.
 */
#include <linux/bsearch.h>
#include <linux/err.h>
#include <linux/slab.h>
#include <linux/sort.h>
#include <linux/unaligned.h>

#include "load.h"

/* What is copied for a function that is variadic, or written in assembly */
#define UNKNOWN_STACK_WORDS	32

/* The size of the arguments of a variadic function */
#define UNKNOWN_BYTES		U64_MAX

/* One record of ADELIE_ARGS_SECTION, as the GCC plugin writes it */
struct args_record {
	u64 function;
	u64 bytes;
};

/* Tables that describe code and never call it. Their users expect home addresses. */
static const char * const text_tables[] = {
	ADELIE_ARGS_SECTION,
	".altinstructions",
	".call_sites",
	".ibt_endbr_seal",
	".orc_unwind_ip",
	".retpoline_sites",
	".return_sites",
	".smp_locks",
	".static_call_sites",
	"__bug_table",
	"__ex_table",
	"__jump_table",
	"__mcount_loc",
	"__patchable_function_entries",
	"_error_injection_whitelist",
	"_kprobe_blacklist",
};

static int compare_functions(const void *a, const void *b)
{
	const struct adelie_function *x = a, *y = b;

	if (x->section != y->section)
		return x->section < y->section ? -1 : 1;
	return (x->offset > y->offset) - (x->offset < y->offset);
}

static struct adelie_function *function_at(const struct adelie_load *load,
					   unsigned int section, unsigned long offset)
{
	const struct adelie_function key = { .section = section, .offset = offset };

	return bsearch(&key, load->functions, load->nr_functions, sizeof(key), compare_functions);
}

/**
 * adelie_taken_function() - find the function whose address a relocation takes
 * @load: a module that is to run far
 * @reloc: any of its relocations
 *
 * Return: the function; NULL if the relocation is to be left as it is; or an
 * error, which has been reported.
 */
struct adelie_function *adelie_taken_function(const struct adelie_load *load,
					      const struct adelie_reloc *reloc)
{
	unsigned int type = ELF64_R_TYPE(reloc->rela->r_info);
	bool relative = type == R_X86_64_PC32 || type == R_X86_64_PLT32;
	unsigned int target = reloc->sym->st_shndx;
	char name[ADELIE_NAME_SIZE];
	struct adelie_function *fn;
	unsigned long offset;

	if (type == R_X86_64_NONE || !adelie_section_moves(load, target))
		return NULL;
	/* Both ends move together. The sweep looks at the instruction. */
	if (relative && adelie_section_moves(load, reloc->section))
		return NULL;
	if (match_string(text_tables, ARRAY_SIZE(text_tables),
			 adelie_section_name(load, reloc->section)) >= 0)
		return NULL;

	offset = adelie_symbol_offset(load, reloc->sym);
	if (!adelie_is_got_reloc(reloc->rela))
		offset += reloc->rela->r_addend;
	/* A jump counts from the end of its operand. */
	if (relative && reloc->section == load->static_calls)
		offset += sizeof(s32);

	fn = function_at(load, target, offset);
	if (fn)
		return fn;

	return ERR_PTR(adelie_refuse(load, reloc->section, reloc->rela->r_offset,
				     "holds the address of",
				     adelie_name_offset(load, target, offset, name),
				     "which is in moving code and is not the start of a function"));
}

/* The padding before a function, or its unlikely half */
static bool is_fragment(const char *name)
{
	return strstarts(name, "__pfx_") || strstr(name, ".cold");
}

static int collect_functions(struct adelie_load *load)
{
	Elf64_Sym *syms;
	unsigned int nr_syms = adelie_symbols(load, &syms);
	struct adelie_function *fns = kvcalloc(nr_syms, sizeof(*fns), GFP_KERNEL);
	unsigned int count = 0;

	if (!fns)
		return -ENOMEM;

	for (Elf64_Sym *sym = syms; sym < syms + nr_syms; sym++) {
		if (ELF64_ST_TYPE(sym->st_info) != STT_FUNC ||
		    !adelie_section_moves(load, sym->st_shndx))
			continue;
		fns[count++] = (struct adelie_function){
			.section	= sym->st_shndx,
			.offset		= sym->st_value,
			.stack_words	= UNKNOWN_STACK_WORDS,
			.wrapper	= -1,
			.plain		= !is_fragment(adelie_symbol_name(load, sym)),
		};
	}
	sort(fns, count, sizeof(*fns), compare_functions, NULL);

	/* Several names for one function share its wrapper. */
	load->functions = fns;
	for (unsigned int i = 0; i < count; i++) {
		if (!i || compare_functions(&fns[i], &fns[load->nr_functions - 1]))
			fns[load->nr_functions++] = fns[i];
	}
	return 0;
}

static void read_args_record(struct adelie_load *load, const struct adelie_reloc *reloc)
{
	const Elf64_Shdr *shdr = &load->sechdrs[reloc->section];
	const struct args_record *record = (void *)shdr->sh_addr + reloc->rela->r_offset;
	struct adelie_function *fn = function_at(load, reloc->sym->st_shndx,
						 reloc->sym->st_value + reloc->rela->r_addend);

	if (!fn || reloc->rela->r_offset + sizeof(*record) > shdr->sh_size)
		return;

	fn->plain = false;
	if (get_unaligned(&record->bytes) != UNKNOWN_BYTES)
		fn->stack_words = DIV_ROUND_UP(get_unaligned(&record->bytes), sizeof(long));
}

static int note_reloc(struct adelie_load *load, const struct adelie_reloc *reloc, void *data)
{
	const unsigned int *args_section = data;
	struct adelie_function *fn;

	if (reloc->section == *args_section) {
		read_args_record(load, reloc);
		return 0;
	}

	fn = adelie_taken_function(load, reloc);
	if (IS_ERR(fn))
		return PTR_ERR(fn);
	if (fn && fn->wrapper < 0)
		fn->wrapper = load->nr_wrappers++;
	return 0;
}

/* Fill in @load->functions, before the module is placed. */
int adelie_find_functions(struct adelie_load *load)
{
	unsigned int args_section = adelie_find_section(load, ADELIE_ARGS_SECTION);

	return collect_functions(load) ?: adelie_walk_relocs(load, note_reloc, &args_section);
}

unsigned int adelie_plain_functions(const struct adelie_load *load)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < load->nr_functions; i++)
		count += load->functions[i].plain;
	return count;
}
