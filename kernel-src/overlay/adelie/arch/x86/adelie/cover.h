/* SPDX-License-Identifier: GPL-2.0-only */
/* All that Adelie asks of FLARE's cover. A tree need not have FLARE's files. */
#ifndef _ADELIE_COVER_H
#define _ADELIE_COVER_H

#ifdef CONFIG_FLARE

#include <linux/flare.h>

/* The memory that has the fixed text. Under FLARE, what can run and what cannot are far apart. */
#define ADELIE_FIXED_TYPE	(flare_enabled ? MOD_FIXED_TEXT : MOD_TEXT)

#else /* !CONFIG_FLARE */

#include <linux/string.h>
#include <linux/types.h>

#define ADELIE_FIXED_TYPE	MOD_TEXT

#define FLARE_NR_TABLES		1
#define flare_enabled		false
#define flare_memcpy		memcpy
#define flare_memset		memset

static inline bool flare_is_dummy(u64 pte) { return false; }
static inline unsigned int flare_shared_table(u64 entry) { return 0; }
static inline bool flare_in_stripe(unsigned long addr, size_t size, bool code) { return true; }
static inline unsigned long flare_draw_in_zone(void) { return 0; }

#endif /* CONFIG_FLARE */
#endif /* _ADELIE_COVER_H */
