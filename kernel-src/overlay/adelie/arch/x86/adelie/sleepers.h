/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_SLEEPERS_H
#define _ADELIE_SLEEPERS_H

#include <linux/ktime.h>

/* These need adelie_lock, and adelie_reap() follows them. */
void adelie_search_for_sleepers(ktime_t now, s64 budget_ns);
void adelie_migrate_sleepers(ktime_t now, s64 budget_ns);
void adelie_migrate_all(void);

#endif /* _ADELIE_SLEEPERS_H */
