/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_REAPER_H
#define _ADELIE_REAPER_H

#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/rtmutex.h>

/*
 * Guards the generations, the mapper and the making of stacks. Nests inside
 * module_mutex. Its holder inherits the mover's priority, so that busy CPUs do
 * not delay a move.
 */
extern struct rt_mutex adelie_lock;
DEFINE_LOCK_GUARD_0(adelie, rt_mutex_lock(&adelie_lock), rt_mutex_unlock(&adelie_lock))

/* These need adelie_lock. */
extern struct adelie_stats adelie_totals;
void adelie_reap(void);
void adelie_end_round(bool flushed);
ktime_t adelie_period(void);

/* This works in any context. */
void adelie_wake_reaper(void);

#endif /* _ADELIE_REAPER_H */
