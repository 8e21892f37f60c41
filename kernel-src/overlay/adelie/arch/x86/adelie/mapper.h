/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_MAPPER_H
#define _ADELIE_MAPPER_H

#include <linux/pgtable.h>

/* Makes allocations fail, for tests */
extern struct fault_attr adelie_fail_alloc;

/* These need adelie_lock. */
struct page *adelie_alloc_page(gfp_t gfp);
bool adelie_is_free(unsigned long addr, unsigned int pages);
int adelie_map(unsigned long addr, const pte_t *ptes, unsigned int pages, gfp_t gfp);
void adelie_remap(unsigned long addr, const pte_t *ptes, unsigned int pages);
void adelie_unmap(unsigned long addr, unsigned int pages);
void adelie_flush(void);

void adelie_set_home(pte_t pte, unsigned long home);
unsigned long adelie_page_private(unsigned long addr, bool text);

#endif /* _ADELIE_MAPPER_H */
