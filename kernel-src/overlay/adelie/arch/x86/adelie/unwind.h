/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_UNWIND_H
#define _ADELIE_UNWIND_H

#include <linux/linkage.h>

#include <asm/unwind.h>

#include "trampoline.h"

struct adelie_frame *adelie_unwind_next(struct unwind_state *state);
asmlinkage void adelie_frame_is_forged(void);

#endif /* _ADELIE_UNWIND_H */
