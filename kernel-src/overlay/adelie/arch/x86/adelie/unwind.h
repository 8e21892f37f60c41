/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_UNWIND_H
#define _ADELIE_UNWIND_H

#include <asm/unwind.h>

#include "trampoline.h"

struct adelie_frame *adelie_unwind_next(struct unwind_state *state);

#endif /* _ADELIE_UNWIND_H */
