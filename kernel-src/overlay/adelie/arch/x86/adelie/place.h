/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_PLACE_H
#define _ADELIE_PLACE_H

#include "vault.h"

/* Of a direct jump in a near generation's own pages */
#define ADELIE_JUMP_SIZE	8

/*
 * Each takes the number of a generation. These need adelie_lock. A flush has to
 * come after the first, and a flush of every CPU before the second.
 */
int adelie_alloc_own_pages(unsigned int number);
void adelie_free_own_pages(unsigned int number);
bool adelie_draw_place(unsigned int number, unsigned long *delta);
void adelie_mirror_again(unsigned int number, enum mod_mem_type type);
void adelie_drop_segment(unsigned int number, enum mod_mem_type type);
void adelie_release_segment(unsigned int number, enum mod_mem_type type);

/* These work in any context. The last takes the place from the vault. */
bool adelie_take_place(unsigned int number, u64 random, unsigned long *delta);
void adelie_map_place(unsigned int number, unsigned long delta);
void adelie_release_place(unsigned int number);

/* This needs init_mm's lock, and a flush has to come before the place is released. */
void adelie_unmap_place(unsigned int number);

u64 adelie_count_places(const struct adelie_route *route);

#endif /* _ADELIE_PLACE_H */
