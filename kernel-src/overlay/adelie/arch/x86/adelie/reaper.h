/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_REAPER_H
#define _ADELIE_REAPER_H

#include <linux/types.h>

/* These need adelie_lock. */
void adelie_fence(void);
bool adelie_mend_fence(void);
void adelie_reap(void);
void adelie_reap_in_background(bool on);

bool adelie_has_leftovers(void);

#endif /* _ADELIE_REAPER_H */
