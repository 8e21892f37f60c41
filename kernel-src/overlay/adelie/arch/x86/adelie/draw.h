/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_DRAW_H
#define _ADELIE_DRAW_H

#include <linux/types.h>

/* This needs adelie_lock. */
u64 adelie_draw(void);

#endif /* _ADELIE_DRAW_H */
