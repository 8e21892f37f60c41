/* SPDX-License-Identifier: GPL-2.0-only */
/* All that Adelie asks of FLARE's cover. A tree need not have FLARE's files. */
#ifndef _ADELIE_COVER_H
#define _ADELIE_COVER_H

#ifdef CONFIG_FLARE

#include "../flare/dummies.h"

#define ADELIE_STRIPE		FLARE_STRIPE

/* What an unused entry for @addr holds, in the range that modules move in. Level 0 has PTEs. */
static inline u64 flare_vacant_entry(unsigned long addr, int level)
{
	const bool code = !(addr & FLARE_STRIPE);

	if (level > 1)
		return flare_entry(level == 2 ? FLARE_STRIPED_PMDS : FLARE_STRIPED_PUDS);
	return level ? flare_dummy_pmd(code) : flare_dummy_pte(code);
}

#else /* !CONFIG_FLARE */

#include <linux/string.h>
#include <linux/types.h>

#define ADELIE_STRIPE		0

#define flare_enabled		false
#define flare_memcpy		memcpy
#define flare_memset		memset

static inline bool flare_decide(void) { return false; }
static inline u64 flare_vacant_entry(unsigned long addr, int level) { return 0; }
static inline bool flare_in_stripe(unsigned long addr, size_t size, bool code) { return true; }
static inline unsigned long flare_draw_in_zone(void) { return 0; }
static inline unsigned long flare_places_in_zone(void) { return 0; }

#endif /* CONFIG_FLARE */
#endif /* _ADELIE_COVER_H */
