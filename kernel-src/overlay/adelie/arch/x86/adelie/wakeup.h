/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_WAKEUP_H
#define _ADELIE_WAKEUP_H

#include <linux/wait.h>

/* Whoever waits here has no timer running, and looks for work after it is woken. */
extern struct wait_queue_head adelie_no_work;

/* This works in any context. */
void adelie_announce_work(void);

#endif /* _ADELIE_WAKEUP_H */
