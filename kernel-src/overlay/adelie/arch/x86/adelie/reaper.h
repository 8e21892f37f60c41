/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_REAPER_H
#define _ADELIE_REAPER_H

#include <linux/ktime.h>

/* These need adelie_lock. */
void adelie_reap(void);
void adelie_end_round(bool flushed);
ktime_t adelie_period(void);

#endif /* _ADELIE_REAPER_H */
