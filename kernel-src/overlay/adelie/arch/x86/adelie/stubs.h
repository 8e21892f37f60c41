/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_STUBS_H
#define _ADELIE_STUBS_H

#include "core.h"

struct adelie_function;

/* Of a stub in the PLT, and of a wrapper */
#define ADELIE_STUB_SIZE	16
#define ADELIE_WRAPPER_SIZE	32

unsigned int adelie_plt_stride(void);
bool adelie_plt_uses_got(void);

/* While the module is being loaded */
void adelie_clear_stubs(struct adelie_module *am);
void adelie_write_wrapper(struct adelie_module *am, const struct adelie_function *fn);
bool adelie_unseal(unsigned long function);
unsigned long *adelie_got_slot(struct adelie_module *am, unsigned long value);
u8 *adelie_plt_stub(struct adelie_module *am, unsigned long target);

/* At any time */
unsigned long adelie_wrapper(const struct adelie_module *am, unsigned int index);

#endif /* _ADELIE_STUBS_H */
