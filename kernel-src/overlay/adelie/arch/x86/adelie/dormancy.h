/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_DORMANCY_H
#define _ADELIE_DORMANCY_H

#include <linux/linkage.h>
#include <linux/list.h>
#include <linux/percpu.h>

struct adelie_module;

/* How many calls on this CPU are waking a module */
DECLARE_PER_CPU(unsigned int, adelie_waking);

/* These need adelie_lock. */
bool adelie_can_be_dormant(void);
int adelie_make_dormant(struct adelie_module *am, ktime_t now);
void adelie_adopt_woken(struct list_head *awake);

/* These work in any context. */
bool adelie_some_have_woken(void);
unsigned int adelie_wake(unsigned int route);
void adelie_use(const struct adelie_module *am);
asmlinkage void adelie_reroute(unsigned long *generation);

#endif /* _ADELIE_DORMANCY_H */
