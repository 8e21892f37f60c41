// SPDX-License-Identifier: GPL-2.0-only
/*
 * Before a module is placed: make room for what it needs to run far.
 *
 *	MOD_TEXT:       | its own text | PLT |		runs from an alias
 *	MOD_FIXED_TEXT: | static calls | wrappers |	runs at home, apart from the rest
 *	MOD_RODATA:     | its own constants | GOT |
 *
 * In the near range, pages of jumps come after the PLT.
 */
#include <linux/adelie.h>
#include <linux/bitmap.h>
#include <linux/mm.h>
#include <linux/moduleloader.h>
#include <linux/slab.h>

#include <asm/adelie_return.h>
#include <asm/nospec-branch.h>

#include "../../../kernel/module/internal.h"
#include "elf.h"
#include "functions.h"
#include "home.h"
#include "livepatch.h"
#include "load.h"
#include "near.h"
#include "place.h"
#include "pointers.h"
#include "shuffle.h"
#include "stubs.h"
#include "wrappers.h"

static int note_demand(struct adelie_load *load, const struct adelie_reloc *reloc, void *in_got)
{
	unsigned int sym = ELF64_R_SYM(reloc->rela->r_info);

	if (adelie_is_got_reloc(reloc->rela))
		__set_bit(sym, in_got);
	else if (adelie_section_moves(load, reloc->section) && reloc->sym->st_shndx == SHN_UNDEF)
		__set_bit(sym, load->imports);
	return 0;
}

/* How many symbols need a GOT slot, and how many may need a PLT stub */
static int count_demand(struct adelie_load *load, unsigned int *slots, unsigned int *imports)
{
	unsigned int nr_syms = load->sechdrs[load->symtab].sh_size / sizeof(Elf64_Sym);
	unsigned long *in_got = bitmap_zalloc(nr_syms, GFP_KERNEL);
	int err = -ENOMEM;

	load->imports = bitmap_zalloc(nr_syms, GFP_KERNEL);
	if (in_got && load->imports) {
		err = adelie_walk_relocs(load, note_demand, in_got);
		*slots = bitmap_weight(in_got, nr_syms);
		*imports = bitmap_weight(load->imports, nr_syms);
	}
	bitmap_free(in_got);
	return err;
}

static unsigned int section_entries(const struct adelie_load *load, const char *name, size_t size)
{
	unsigned int section = adelie_find_section(load, name);

	return section ? load->sechdrs[section].sh_size / size : 0;
}

/* An upper bound on the branch targets that are not among the module's imports */
static unsigned int other_targets(const struct adelie_load *load)
{
	/* The kernel's return thunk, ftrace, setjmp, longjmp, and the module's own static calls */
	unsigned int count = 4 + section_entries(load, ".static_call.text", 8);

#ifdef CONFIG_PARAVIRT
	/* Alternatives turn calls through pv_ops into direct ones. */
	count += min(section_entries(load, ".altinstructions", sizeof(struct alt_instr)),
		     (unsigned int)(sizeof(pv_ops) / sizeof(void *)));
#endif
	/* Against ITS, each indirect branch may get a thunk of its own. */
	if (cpu_feature_enabled(X86_FEATURE_INDIRECT_THUNK_ITS))
		count += section_entries(load, ".retpoline_sites", sizeof(s32));
	return count;
}

static struct adelie_area reserve(struct module *mod, enum mod_mem_type type,
				  unsigned int size, unsigned int align)
{
	struct adelie_area area = { type, ALIGN(mod->mem[type].size, align), size };

	mod->mem[type].size = area.offset + size;
	return area;
}

static void append_section(struct module *mod, struct adelie_load *load, unsigned int section,
			   enum mod_mem_type type)
{
	Elf64_Shdr *shdr = &load->sechdrs[section];

	shdr->sh_entsize = module_get_offset_and_type(mod, type, shdr, section);
}

static void reserve_text(struct module *mod, struct adelie_module *am, unsigned int stubs)
{
	struct adelie_load *load = am->load;
	const enum mod_mem_type fixed = MOD_FIXED_TEXT;

	if (load->plt_label)
		append_section(mod, load, load->plt_label, MOD_TEXT);
	am->plt = reserve(mod, MOD_TEXT, stubs * adelie_plt_stride(), adelie_plt_stride());
	if (adelie_near)
		am->jumps = reserve(mod, MOD_TEXT, PAGE_ALIGN(stubs * ADELIE_JUMP_SIZE), PAGE_SIZE);

	/* The kernel writes 32-bit jumps into these, so they have to stay near it. */
	if (load->static_calls)
		append_section(mod, load, load->static_calls, fixed);
	am->wrappers = reserve(mod, fixed, load->nr_wrappers * ADELIE_WRAPPER_SIZE,
			       ADELIE_WRAPPER_SIZE);
	reserve(mod, fixed, min(load->nr_functions - load->nr_wrappers, ADELIE_LATE_WRAPPERS) *
			    ADELIE_WRAPPER_SIZE, 1);
	am->fixed = (struct adelie_area){ fixed, 0, PAGE_ALIGN(mod->mem[fixed].size) };
}

static int plan(struct module *mod, struct adelie_module *am)
{
	struct adelie_load *load = am->load;
	unsigned int slots, stubs;
	int err;

	err = count_demand(load, &slots, &stubs);
	if (err)
		return err;

	am->home_start = adelie_draw_home();
	err = adelie_choose_place(am) ?: adelie_list_functions(load);
	if (err)
		return err;

	if (!am->stays_home)
		err = adelie_choose_wrappers(load);
	err = err ?: adelie_shuffle_text(mod, am);
	if (err)
		return err;

	if (!am->stays_home) {
		am->unencrypted = adelie_plain_functions(load);
		stubs += other_targets(load);
		if (adelie_plt_uses_got())
			slots += stubs;
		reserve_text(mod, am, stubs);
	} else {
		/* One is for a key of 0. */
		slots += 1 + adelie_count_late_slots(load);
	}

	am->got = reserve(mod, MOD_RODATA, slots * sizeof(long), sizeof(long));
	return 0;
}

static bool is_built_to_move(const struct adelie_load *load)
{
	const Elf64_Shdr *shdr = &load->sechdrs[load->notes];
	const struct adelie_note *notes = (void *)shdr->sh_addr;

	for (size_t i = 0; load->notes && i < shdr->sh_size / sizeof(*notes); i++) {
		if (notes[i].kind == ADELIE_NOTE_MOVABLE)
			return true;
	}
	return false;
}

/* The sections have their offsets. The struct module is still the copy in the file. */
int adelie_module_layout(struct load_info *info)
{
	struct module *mod = info->mod;
	struct adelie_module *am = kzalloc(sizeof(*am), GFP_KERNEL);
	struct adelie_load *load;
	int err;

	mod->arch.adelie = am;
	if (!am)
		return -ENOMEM;

	load = kzalloc(sizeof(*load), GFP_KERNEL);
	if (!load) {
		adelie_module_free(mod);
		return -ENOMEM;
	}
	am->load = load;
	am->retry_reason = info->stays_home;
	load->name = mod->name;
	load->stays_home = info->stays_home;
	load->hdr = info->hdr;
	load->sechdrs = info->sechdrs;
	load->symtab = info->index.sym;
	load->static_calls = adelie_find_section(load, ".static_call.text");
	load->plt_label = adelie_find_section(load, ADELIE_PLT_SECTION);
	load->notes = adelie_find_section(load, ADELIE_NOTES_SECTION);
	am->movable = is_built_to_move(load);
	xa_init(&load->got);
	xa_init(&load->plt);

	err = plan(mod, am);
	if (err)
		adelie_module_free(mod);
	return err;
}

/* The plugin's notes are read from the file, and need no memory in the module. */
int module_frob_arch_sections(Elf_Ehdr *hdr, Elf_Shdr *sechdrs, char *secstrings,
			      struct module *mod)
{
	for (unsigned int i = 1; i < hdr->e_shnum; i++) {
		if (!strcmp(secstrings + sechdrs[i].sh_name, ADELIE_NOTES_SECTION))
			sechdrs[i].sh_flags &= ~SHF_ALLOC;
	}
	return 0;
}
