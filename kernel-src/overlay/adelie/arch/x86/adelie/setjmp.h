/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_SETJMP_H
#define _ADELIE_SETJMP_H

#include "core.h"

void adelie_replace_setjmp(struct adelie_module *am);

#endif /* _ADELIE_SETJMP_H */
