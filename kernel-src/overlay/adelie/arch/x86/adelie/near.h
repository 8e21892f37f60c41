/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_NEAR_H
#define _ADELIE_NEAR_H

#include <linux/types.h>

/* Aliases are in the near range. That is settled before the first module is loaded. */
extern bool adelie_near;

/* These work in any context. A flush has to come between unmapping pages and releasing them. */
bool adelie_take_near(unsigned long addr, unsigned int pages);
u64 *adelie_vacant_near_ptes(unsigned long addr, unsigned int pages);
void adelie_unmap_near(unsigned long addr, unsigned int pages);
void adelie_release_near(unsigned long addr, unsigned int pages);

#endif /* _ADELIE_NEAR_H */
