// SPDX-License-Identifier: GPL-2.0-only
/*
 * Between resolving symbols and applying relocations: write the wrappers, fill
 * the GOT, and edit the relocations to point at them. What is left are plain
 * relocations, which the stock loader applies and checks.
 */
#include <linux/adelie.h>
#include <linux/err.h>

#include <asm/adelie_return.h>

#include "alias.h"
#include "elf.h"
#include "functions.h"
#include "livepatch.h"
#include "load.h"
#include "pointers.h"
#include "shuffle.h"
#include "stubs.h"
#include "wrappers.h"

static int redirect(struct adelie_load *load, const struct adelie_reloc *reloc, void *data)
{
	struct adelie_module *am = data;
	struct adelie_function *fn = am->stays_home ? NULL : adelie_taken_function(load, reloc);
	Elf64_Rela *rela = reloc->rela;
	long to_wrapper = 0;
	unsigned long *slot;

	if (IS_ERR(fn))
		return PTR_ERR(fn);
	if (fn)
		to_wrapper = adelie_wrapper(am, fn->wrapper) - adelie_function_home(load, fn);

	if (!adelie_is_got_reloc(rela)) {
		rela->r_addend += to_wrapper;
		return 0;
	}

	slot = adelie_got_slot(am, reloc->sym->st_value + to_wrapper);
	if (IS_ERR(slot))
		return PTR_ERR(slot);
	rela->r_info = (rela->r_info & ~(u64)U32_MAX) | R_X86_64_PC32;
	rela->r_addend += (unsigned long)slot - reloc->sym->st_value;
	return 0;
}

/* A module that stays at home has no key page. With a key of 0, its XORs do nothing. */
static int define_key(struct adelie_module *am)
{
	void *key = am->stays_home ? adelie_got_slot(am, 0) : (void *)adelie_key_home(am);
	Elf64_Sym *syms;
	unsigned int nr_syms = adelie_symbols(am->load, &syms);

	if (IS_ERR(key))
		return PTR_ERR(key);

	for (Elf64_Sym *sym = syms; sym < syms + nr_syms; sym++) {
		if (sym->st_shndx == SHN_UNDEF &&
		    !strcmp(adelie_symbol_name(am->load, sym), ADELIE_KEY_SYMBOL))
			sym->st_value = (unsigned long)key;
	}
	return 0;
}

int adelie_module_link(struct module *mod)
{
	struct adelie_module *am = mod->arch.adelie;
	struct adelie_load *load = am->load;

	am->mod = mod;
	load->placed = true;

	if (am->shuffled) {
		adelie_fill_gaps(load);
		if (adelie_shuffle_stubs(am))
			return -ENOMEM;
	}

	if (!am->stays_home) {
		int err = adelie_list_starts(load) ?: adelie_add_route(am);

		if (err)
			return err;
		adelie_clear_stubs(am);

		for (unsigned int i = 0; i < load->nr_functions; i++) {
			const struct adelie_function *fn = &load->functions[i];

			if (fn->wrapper >= 0)
				adelie_write_wrapper(am, fn);
		}
	}
	return adelie_link_late_slots(am) ?: adelie_check_imports(am) ?: define_key(am) ?:
	       adelie_walk_relocs(load, redirect, am);
}
