/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_MOVE_H
#define _ADELIE_MOVE_H

#include <linux/ktime.h>
#include <linux/list.h>

/* The time between rounds: the shortest period of a module that moves */
extern unsigned int adelie_round_ms;

void adelie_choose(struct list_head *modules, bool stacks, bool dormancy);
bool adelie_wait_for_work(void);
void adelie_tidy(ktime_t period);

#endif /* _ADELIE_MOVE_H */
