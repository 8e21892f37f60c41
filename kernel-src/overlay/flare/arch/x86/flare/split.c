// SPDX-License-Identifier: GPL-2.0-only
/* A dummy is never a large page, so nothing beside one may be. */
#define pr_fmt(fmt) "flare: " fmt

#include <linux/gfp.h>
#include <linux/mm.h>

#include "dummies.h"

/* The entry, one level down, for part @i of a large page */
static u64 part_of(u64 large, int level, unsigned int i)
{
	pmd_t pmd = __pmd(large);

	if (level > 1)
		return large + i * PMD_SIZE;
	return pte_val(pfn_pte(pmd_pfn(pmd) + i, pgprot_large_2_4k(pmd_pgprot(pmd))));
}

/**
 * flare_split() - give a large page's memory and permissions to a table of the next size
 * @entry: any entry
 * @level: its level, above that of the PTEs
 *
 * set_memory_4k() would split the aliases too. The caller flushes the TLB, before
 * any of the parts changes.
 *
 * Return: whether it was a large page.
 */
bool flare_split(u64 *entry, int level)
{
	u64 *table;

	if (!(READ_ONCE(*entry) & _PAGE_PSE))
		return false;

	table = (u64 *)__get_free_page(GFP_KERNEL);
	if (!table)
		panic("flare: no memory to split the large pages: add some, or boot with flare=off\n");

	guard(spinlock)(&pgd_lock);
	if (!(*entry & _PAGE_PSE)) {
		free_page((unsigned long)table);
		return false;
	}
	for (unsigned int i = 0; i < PTRS_PER_PTE; i++)
		table[i] = part_of(*entry, level, i);
	/* A CPU that walks to the table must find it filled. */
	smp_store_release(entry, __pa(table) | _KERNPG_TABLE);
	return true;
}
