// SPDX-License-Identifier: GPL-2.0-only
/*
 * Before a module is placed: decide whether it will move, and make room.
 *
 *	MOD_TEXT:   | its own text | PLT | || static calls | wrappers |
 *	             <-- runs from an alias -><--- runs at home ----->
 *	MOD_RODATA: | its own constants | GOT | wrappers' entries |
 */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/adelie.h>
#include <linux/bitmap.h>
#include <linux/mm.h>
#include <linux/moduleloader.h>
#include <linux/moduleparam.h>
#include <linux/slab.h>

#include <asm/nospec-branch.h>

#include "load.h"
#include "stubs.h"
#include "trampoline.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "adelie."

static bool weak_returns __ro_after_init;
module_param(weak_returns, bool, 0444);

/*
 * A branch from an alias cannot reach the kernel's return thunk, and the
 * thunks against SRSO and Retbleed work only at their own address. The one
 * against ITS is a plain RET in the right place, which the PLT can provide.
 */
static bool returns_need_kernel_thunk(void)
{
	return cpu_feature_enabled(X86_FEATURE_RETHUNK) && x86_return_thunk != its_return_thunk;
}

/* Why a module that was built as movable has to run at home, or NULL */
static const char *obstacle(struct module *mod, const struct adelie_load *load)
{
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return "cannot move in a Xen PV guest: use PVH or HVM";
	if (cpu_feature_enabled(X86_FEATURE_CALL_DEPTH))
		return "cannot move with call depth tracking: boot with retbleed=ibrs in place of stuffing";
	if (returns_need_kernel_thunk() && !weak_returns)
		return "cannot move without losing this CPU's return thunk against SRSO or Retbleed: to accept that, boot with adelie.weak_returns=1";
	if (adelie_find_section(load, ".noinstr.text") || adelie_find_section(load, ".cpuidle.text"))
		return "cannot move, because it has code that runs where a wrapper may not";
	if (is_livepatch_module(mod))
		return "cannot move, because a livepatch is relocated again while it runs";
	if (adelie_find_section(load, ".BTF_ids"))
		return "cannot move, because BPF programs would call its functions at home";
	return NULL;
}

static const char *reason_to_stay(struct module *mod, const struct adelie_load *load)
{
	const char *why;

	if (!adelie_find_section(load, ADELIE_ARGS_SECTION))
		return "was not built as movable: add it to MOVABLE_MODULES in config.py (CONFIG_ADELIE_MOVABLE_MODULES), and build again";

	why = obstacle(mod, load);
	if (why)
		pr_warn("%s %s\n", load->name, why);
	else if (returns_need_kernel_thunk())
		pr_warn_once("weak_returns is set: returns and calls in movable modules leave the kernel open to SRSO or Retbleed\n");
	return why;
}

/* The symbols that need a GOT slot, and those that may need a PLT stub */
struct demand {
	unsigned long *got;
	unsigned long *plt;
};

static int note_demand(struct adelie_load *load, const struct adelie_reloc *reloc, void *data)
{
	unsigned int sym = ELF64_R_SYM(reloc->rela->r_info);
	struct demand *demand = data;

	if (adelie_is_got_reloc(reloc->rela))
		__set_bit(sym, demand->got);
	else if (adelie_section_moves(load, reloc->section) && reloc->sym->st_shndx == SHN_UNDEF)
		__set_bit(sym, demand->plt);
	return 0;
}

static int count_demand(struct adelie_load *load, unsigned int *slots, unsigned int *imports)
{
	unsigned int nr_syms = load->sechdrs[load->symtab].sh_size / sizeof(Elf64_Sym);
	struct demand demand = {
		.got = bitmap_zalloc(nr_syms, GFP_KERNEL),
		.plt = bitmap_zalloc(nr_syms, GFP_KERNEL),
	};
	int err = -ENOMEM;

	if (demand.got && demand.plt) {
		err = adelie_for_each_reloc(load, note_demand, &demand);
		*slots = bitmap_weight(demand.got, nr_syms);
		*imports = bitmap_weight(demand.plt, nr_syms);
	}
	bitmap_free(demand.got);
	bitmap_free(demand.plt);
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
	/* The return thunk that the kernel chose, and the module's own static calls */
	unsigned int count = 1 + section_entries(load, ".static_call.text", 8);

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

static void reserve_text(struct module *mod, struct adelie_module *am, unsigned int stubs)
{
	struct adelie_load *load = am->load;

	am->plt = reserve(mod, MOD_TEXT, stubs * adelie_plt_stride(), adelie_plt_stride());
	am->fixed = reserve(mod, MOD_TEXT, 0, PAGE_SIZE);

	/* The kernel writes 32-bit jumps into these, so they have to stay near it. */
	if (load->static_calls) {
		Elf64_Shdr *shdr = &load->sechdrs[load->static_calls];

		/* By now this field is the section's offset, with the type above it. */
		BUILD_BUG_ON(MOD_TEXT != 0);
		shdr->sh_entsize = reserve(mod, MOD_TEXT, shdr->sh_size, 1).offset;
	}
	am->wrappers = reserve(mod, MOD_TEXT, load->nr_wrappers * ADELIE_STUB_SIZE,
			       ADELIE_STUB_SIZE);
	am->fixed.size = PAGE_ALIGN(mod->mem[MOD_TEXT].size) - am->fixed.offset;
}

static int plan(struct module *mod, struct adelie_module *am)
{
	struct adelie_load *load = am->load;
	unsigned int slots, stubs;
	int err;

	err = count_demand(load, &slots, &stubs);
	if (err)
		return err;

	am->stays_home = reason_to_stay(mod, load);
	if (!am->stays_home) {
		err = adelie_find_functions(load);
		if (err)
			return err;

		stubs += other_targets(load);
		if (adelie_plt_uses_got())
			slots += stubs;
		reserve_text(mod, am, stubs);
	}

	am->got = reserve(mod, MOD_RODATA, slots * sizeof(long), sizeof(long));
	am->entries = reserve(mod, MOD_RODATA, load->nr_wrappers * sizeof(struct adelie_entry),
			      sizeof(long));
	return 0;
}

/* The sections have their offsets. @mod is still the copy in the file. */
int adelie_module_layout(struct module *mod, Elf64_Ehdr *hdr, Elf64_Shdr *sechdrs)
{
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
	load->name = mod->name;
	load->hdr = hdr;
	load->sechdrs = sechdrs;
	load->static_calls = adelie_find_section(load, ".static_call.text");
	xa_init(&load->got);
	xa_init(&load->plt);

	/* The loader has checked that there is exactly one. */
	while (sechdrs[load->symtab].sh_type != SHT_SYMTAB)
		load->symtab++;

	err = plan(mod, am);
	if (err)
		adelie_module_free(mod);
	return err;
}

void adelie_load_free(struct adelie_module *am)
{
	struct adelie_load *load = am->load;

	if (!load)
		return;

	xa_destroy(&load->got);
	xa_destroy(&load->plt);
	kvfree(load->functions);
	kfree(load);
	am->load = NULL;
}

/* The plugin's records are read from the file, and need no memory in the module. */
int module_frob_arch_sections(Elf_Ehdr *hdr, Elf_Shdr *sechdrs, char *secstrings,
			      struct module *mod)
{
	for (unsigned int i = 1; i < hdr->e_shnum; i++) {
		if (!strcmp(secstrings + sechdrs[i].sh_name, ADELIE_ARGS_SECTION))
			sechdrs[i].sh_flags &= ~SHF_ALLOC;
	}
	return 0;
}
