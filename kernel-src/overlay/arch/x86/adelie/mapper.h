/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_MAPPER_H
#define _ADELIE_MAPPER_H

#include <linux/pgtable.h>

/* The caller serializes these. */
bool adelie_is_free(unsigned long addr, unsigned int pages);
int adelie_map(unsigned long addr, const pte_t *ptes, unsigned int pages);
void adelie_remap(unsigned long addr, const pte_t *ptes, unsigned int pages);
void adelie_unmap(unsigned long addr, unsigned int pages);
void adelie_flush(void);
unsigned long adelie_table_pages(void);

void adelie_set_home(pte_t pte, unsigned long home);

#endif /* _ADELIE_MAPPER_H */
