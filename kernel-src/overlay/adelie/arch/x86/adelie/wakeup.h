/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_WAKEUP_H
#define _ADELIE_WAKEUP_H

#include <linux/types.h>

/* This works in any context. */
void adelie_wake_reaper(void);

/* For the reaper, which sets the first to its thread */
extern struct task_struct *adelie_reaper;
bool adelie_reaper_is_wanted(void);
void adelie_accept_requests(void);

#endif /* _ADELIE_WAKEUP_H */
