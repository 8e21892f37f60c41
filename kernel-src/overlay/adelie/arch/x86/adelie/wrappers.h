/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_WRAPPERS_H
#define _ADELIE_WRAPPERS_H

#include "core.h"

struct adelie_function;

#define ADELIE_WRAPPER_SIZE	32

/* How many more a module has room for, which livepatches may ask for */
#define ADELIE_LATE_WRAPPERS	(IS_ENABLED(CONFIG_LIVEPATCH) ? 256U : 0U)

/* While the module is being loaded */
void adelie_write_wrapper(struct adelie_module *am, const struct adelie_function *fn);
bool adelie_unseal(unsigned long function);

/* At any time */
unsigned long adelie_wrapper(const struct adelie_module *am, unsigned int index);
unsigned int adelie_wrapper_pushes(unsigned long ip);

#endif /* _ADELIE_WRAPPERS_H */
