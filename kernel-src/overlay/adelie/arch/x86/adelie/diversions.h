/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_DIVERSIONS_H
#define _ADELIE_DIVERSIONS_H

#include <linux/types.h>

struct task_struct;

bool adelie_is_diversion(unsigned long addr);
bool adelie_is_undoing_diversion(unsigned long ip);
unsigned long *adelie_diverted_return(struct task_struct *task, const unsigned long *slot);

#endif /* _ADELIE_DIVERSIONS_H */
