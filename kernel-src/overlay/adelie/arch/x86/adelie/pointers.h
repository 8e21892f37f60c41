/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_POINTERS_H
#define _ADELIE_POINTERS_H

#include "elf.h"
#include "load.h"

int adelie_choose_wrappers(struct adelie_load *load);
struct adelie_function *adelie_taken_function(const struct adelie_load *load,
					      const struct adelie_reloc *reloc);
int adelie_check_imports(struct adelie_module *am);

#endif /* _ADELIE_POINTERS_H */
