/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_STUBS_H
#define _ADELIE_STUBS_H

#include "core.h"

unsigned int adelie_plt_stride(void);
bool adelie_plt_uses_got(void);

/* While the module is being loaded */
int adelie_shuffle_stubs(struct adelie_module *am);
void adelie_clear_stubs(struct adelie_module *am);
unsigned long *adelie_got_slot(struct adelie_module *am, unsigned long value);
u8 *adelie_plt_stub(struct adelie_module *am, unsigned long target);

#endif /* _ADELIE_STUBS_H */
