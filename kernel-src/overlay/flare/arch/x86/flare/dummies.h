/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _FLARE_DUMMIES_H
#define _FLARE_DUMMIES_H

#include <linux/flare.h>

/* Pages of page tables. Those that are just "split" serve the image and the trampoline. */
extern unsigned long flare_split_tables;
extern unsigned long flare_direct_map_tables;
extern unsigned long flare_vmemmap_tables;
extern unsigned long flare_window_tables;

void flare_make_dummies(void);
void flare_seal_dummies(void);
bool flare_split(u64 *entry, int level);
void flare_cover_trampoline(void);

static inline u64 flare_dummy_pte(bool code)
{
	return code ? flare_data_pte & ~_PAGE_NX : flare_data_pte;
}

static inline u64 flare_entry(enum flare_table table)
{
	return flare_first_entry + table * PAGE_SIZE;
}

static inline u64 flare_dummy_pmd(bool code)
{
	return flare_entry(code ? FLARE_CODE_PTES : FLARE_DATA_PTES);
}

/* Levels count from 0, which holds PTEs. */
static inline int flare_top_level(void)
{
	return pgtable_l5_enabled() ? 4 : 3;
}

static inline unsigned int flare_index(unsigned long addr, int level)
{
	return (addr >> (PAGE_SHIFT + level * (PMD_SHIFT - PAGE_SHIFT))) % PTRS_PER_PTE;
}

static inline bool flare_is_table(u64 entry, int level)
{
	return level && (entry & (_PAGE_PRESENT | _PAGE_PSE)) == _PAGE_PRESENT;
}

static inline u64 *flare_table_below(u64 entry)
{
	return __va(entry & PTE_PFN_MASK);
}

/* The entry for @addr at @level, or NULL if the walk from @top ends before that */
u64 *flare_walk(pgd_t *top, unsigned long addr, int level);

/* The top of the tables that user mode runs on, if those are separate; or NULL */
static inline pgd_t *flare_user_pgd(void)
{
#ifdef CONFIG_MITIGATION_PAGE_TABLE_ISOLATION
	if (boot_cpu_has(X86_FEATURE_PTI))
		return kernel_to_user_pgdp(swapper_pg_dir);
#endif
	return NULL;
}

#endif /* _FLARE_DUMMIES_H */
