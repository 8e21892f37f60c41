// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which functions of a module that runs far need a wrapper, and whether a
 * wrapper will do.
 *
 * The loader sees every place that takes an address, because each has a
 * relocation. Any that takes the address of a function gets that function's one
 * wrapper in its stead, so function pointers still compare equal, and stay
 * valid across moves. There is no such stand-in for the middle of a function,
 * nor for one whose code is read or whose address is computed with.
 */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/cleanup.h>
#include <linux/err.h>

#include "elf.h"
#include "functions.h"
#include "home.h"
#include "pointers.h"

#define NO_STAND_IN	"and a wrapper cannot stand in for that"
#define TOO_MANY	"more than " __stringify(ADELIE_GUESSED_WORDS) " words of stack arguments"

/* Tables that describe code and never call it. Their users expect home addresses. */
static const char * const text_tables[] = {
	ADELIE_NOTES_SECTION,
	".altinstructions",
	".call_sites",
	".eh_frame",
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

static int reject_reloc(const struct adelie_load *load, const struct adelie_reloc *reloc,
			unsigned long offset, const char *reason)
{
	char name[ADELIE_NAME_SIZE];

	return adelie_reject(load, reloc->section, reloc->rela->r_offset, "holds the address of",
			     adelie_name_offset(load, reloc->sym->st_shndx, offset, name), reason);
}

/**
 * adelie_taken_function() - find the function whose address a relocation takes
 * @load: a module that is to run far
 * @reloc: any of its relocations
 *
 * Return: the function; NULL if the relocation is to be left as it is; or the
 * error of adelie_reject().
 */
struct adelie_function *adelie_taken_function(const struct adelie_load *load,
					      const struct adelie_reloc *reloc)
{
	unsigned int type = ELF64_R_TYPE(reloc->rela->r_info);
	bool relative = type == R_X86_64_PC32 || type == R_X86_64_PLT32;
	unsigned int target = reloc->sym->st_shndx;
	const struct adelie_function *around;
	struct adelie_function *fn;
	unsigned long offset;
	const char *reason;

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

	fn = adelie_function_at(load, target, offset);
	if (fn)
		return fn;

	/* Nothing goes there, as with XFS's __this_address. At home it keeps its name. */
	around = adelie_c_around(load, target, offset);
	if (around && around->flags & ADELIE_NAMES_LABELS)
		return NULL;

	if (adelie_is_stripped(load) && !around)
		reason = "which is assembly whose symbols were stripped: strip it with --strip-debug alone";
	else
		reason = "which is in moving code and is not the start of a function";
	return ERR_PTR(reject_reloc(load, reloc, offset, reason));
}

static int wrap(struct adelie_load *load, const struct adelie_reloc *reloc, void *unused)
{
	struct adelie_function *fn = adelie_taken_function(load, reloc);

	if (IS_ERR_OR_NULL(fn))
		return PTR_ERR_OR_ZERO(fn);

	/* The plugin follows an address through C, but nothing follows it through assembly. */
	if (!fn->size && adelie_section_moves(load, reloc->section) &&
	    !adelie_c_around(load, reloc->section, reloc->rela->r_offset))
		return reject_reloc(load, reloc, fn->offset,
				    "and assembly may compute with the address of assembly");
	if (adelie_needs_care(fn) && fn->stack_words > ADELIE_GUESSED_WORDS)
		return adelie_reject(load, fn->section, fn->offset, "has",
				     "a calling convention of its own and " TOO_MANY, NO_STAND_IN);

	if (fn->wrapper < 0)
		fn->wrapper = load->nr_wrappers++;
	load->wraps_assembly |= !fn->size;
	return 0;
}

static int check_use(struct adelie_load *load, const struct adelie_reloc *reloc, void *unused)
{
	const struct adelie_note *note = adelie_note_of(load, reloc);
	unsigned long offset = reloc->sym->st_value + reloc->rela->r_addend;
	unsigned int section = reloc->sym->st_shndx;
	const struct adelie_function *fn = note ? adelie_function_at(load, section, offset) : NULL;
	const char *verb, *what;

	if (!fn)
		return 0;

	if (note->kind == ADELIE_NOTE_INSPECTS) {
		verb = "reads or computes";
		what = "with a pointer to a function";
	} else if (note->kind == ADELIE_NOTE_OVERFEEDS) {
		verb = "calls a variadic function through a pointer";
		what = "with " TOO_MANY;
	} else if (note->kind == ADELIE_NOTE_INSPECTED && fn->wrapper >= 0) {
		verb = "has its address used";
		what = "to read or to compute";
	} else if (note->kind == ADELIE_NOTE_ESCAPES && fn->wrapper >= 0) {
		verb = "has its address handed on";
		what = "as a number or as data";
	} else {
		return 0;
	}
	return adelie_reject(load, section, offset, verb, what, NO_STAND_IN);
}

/* BPF programs call a function by name, if the module's BTF has it in a list. */
static void wrap_kfuncs(struct adelie_load *load)
{
	Elf64_Sym *syms;
	const unsigned int nr_syms = adelie_symbols(load, &syms);

	for (const Elf64_Sym *id = syms; id < syms + nr_syms; id++) {
		/* The prefix, the function's name, "__" and a number */
		const char *name = adelie_symbol_name(load, id);
		size_t length = str_has_prefix(name, "__BTF_ID__func__");

		if (!length)
			continue;
		name += length;
		length = strrchr(name - 1, '_') - 1 - name;

		for (const Elf64_Sym *sym = syms; sym < syms + nr_syms; sym++) {
			const char *other = adelie_symbol_name(load, sym);
			struct adelie_function *fn;

			if (strlen(other) != length || strncmp(other, name, length))
				continue;
			fn = adelie_function_at(load, sym->st_shndx, sym->st_value);
			if (fn && fn->size && fn->wrapper < 0)
				fn->wrapper = load->nr_wrappers++;
		}
	}
}

/* Before the module is placed */
int adelie_choose_wrappers(struct adelie_load *load)
{
	if (adelie_find_section(load, ".BTF_ids"))
		wrap_kfuncs(load);
	return adelie_walk_relocs(load, wrap, NULL) ?: adelie_walk_relocs(load, check_use, NULL);
}

/* The module that exports @sym, which the one being loaded has pinned; or NULL */
static const struct adelie_module *exporter(const Elf64_Sym *sym)
{
	struct module *mod;

	guard(preempt)();
	mod = sym->st_shndx == SHN_UNDEF ? __module_address(sym->st_value) : NULL;
	return mod ? mod->arch.adelie : NULL;
}

/* It is the other module that would have to run at home, and for that it is too late. */
static int check_import_use(struct adelie_load *load, const struct adelie_reloc *reloc,
			    void *unused)
{
	const struct adelie_note *note = adelie_note_of(load, reloc);
	const struct adelie_module *other = note ? exporter(reloc->sym) : NULL;
	const char *use;

	if (!other || !adelie_area_contains(other, &other->wrappers, reloc->sym->st_value))
		return 0;

	if (note->kind == ADELIE_NOTE_INSPECTED)
		use = "reads or computes with the address of";
	else if (note->kind == ADELIE_NOTE_OVERFED && other->movable)
		use = "passes " TOO_MANY " to";
	else
		return 0;

	pr_err("%s: refused: it %s %s, " NO_STAND_IN ": add %s to adelie.stay_home, and load both again\n",
	       load->name, use, adelie_symbol_name(load, reloc->sym), other->mod->name);
	return -ENOEXEC;
}

/* Another module's longjmp() would leave this one's frames as surely as its own. */
static int check_import_leaps(struct adelie_load *load, const struct adelie_reloc *reloc,
			      void *data)
{
	struct adelie_module *am = data;
	const struct adelie_module *other = exporter(reloc->sym);

	if (!other || !other->leaps || reloc->section == load->notes)
		return 0;

	am->leaps = true;
	if (am->stays_home || !am->movable)
		return 0;
	return adelie_reject(load, reloc->section, reloc->rela->r_offset, "uses", other->mod->name,
			     "which can leave its callers' frames, as longjmp() does");
}

/* Once the symbols are resolved */
int adelie_check_imports(struct adelie_module *am)
{
	return adelie_walk_relocs(am->load, check_import_use, NULL) ?:
	       adelie_walk_relocs(am->load, check_import_leaps, am);
}
