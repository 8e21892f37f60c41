/* SPDX-License-Identifier: GPL-2.0-only */
/* What the stages of loading share: the layout, the link, and the sweep with its checks. */
#ifndef _ADELIE_LOAD_H
#define _ADELIE_LOAD_H

#include <linux/elf.h>
#include <linux/xarray.h>

#include "core.h"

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

void adelie_load_free(struct adelie_module *am);

#endif /* _ADELIE_LOAD_H */
