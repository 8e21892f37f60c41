/* SPDX-License-Identifier: GPL-2.0-only */
/* What the stages of loading share: the layout, the link, and the sweep with its checks. */
#ifndef _ADELIE_LOAD_H
#define _ADELIE_LOAD_H

#include <linux/elf.h>
#include <linux/xarray.h>

#include "core.h"

/**
 * struct adelie_deck - the order in which the entries of a table are used
 * @cards: the numbers below @size, shuffled. Those from @size on follow in order.
 * @size: how many cards there are, or 0 if the module is not shuffled
 * @dealt: how many entries are taken
 */
struct adelie_deck {
	unsigned int *cards;
	unsigned int size;
	unsigned int dealt;
};

/**
 * struct adelie_load - the state of a module that is being loaded
 * @name: the module's name
 * @stays_home: where to write why it has to be loaded again, at home
 * @hdr: the loader's copy of the file
 * @sechdrs: its section headers
 * @symtab: index of the symbol table
 * @static_calls: index of .static_call.text, or 0
 * @plt_label: index of the section that names the PLT, or 0
 * @notes: index of the plugin's notes, or 0
 * @placed: symbols hold addresses by now, and not offsets into their sections
 * @functions: sorted by section and offset
 * @nr_functions: how many
 * @starts: once they are placed, the addresses of those that are no unlikely half, sorted
 * @nr_starts: how many
 * @nr_wrappers: how many of them have a wrapper
 * @wraps_assembly: some of those are assembly
 * @imports: a bit for each undefined symbol that its code may branch to
 * @got: the slot of each value that is in the GOT
 * @plt: the stub or the jump of each target that has one
 * @slots: of the GOT
 * @stubs: of the PLT
 * @jumps: in the near range
 */
struct adelie_load {
	const char *name;
	char *stays_home;
	Elf64_Ehdr *hdr;
	Elf64_Shdr *sechdrs;
	unsigned int symtab;
	unsigned int static_calls;
	unsigned int plt_label;
	unsigned int notes;
	bool placed;

	struct adelie_function *functions;
	unsigned int nr_functions;
	unsigned long *starts;
	unsigned int nr_starts;
	unsigned int nr_wrappers;
	bool wraps_assembly;

	unsigned long *imports;
	struct xarray got;
	struct xarray plt;
	struct adelie_deck slots;
	struct adelie_deck stubs;
	struct adelie_deck jumps;
};

void adelie_load_free(struct adelie_module *am);

#endif /* _ADELIE_LOAD_H */
