// SPDX-License-Identifier: GPL-2.0-only
/*
 * The window that holds the kernel's image.
 *
 * The image has code and then data, at a distance that the linker fixed. So no
 * one pattern of executable pages suits every base. The image's own pattern is
 * repeated across the window, which leaves one base in each repeat possible.
 */
#define pr_fmt(fmt) "flare: " fmt

#include <linux/gfp.h>
#include <linux/mm.h>

#include <asm/sections.h>
#include <asm/setup.h>
#include <asm/tlbflush.h>

#include "dummies.h"

#define IMAGE_START	((unsigned long)_text)
#define IMAGE_SIZE	(ALIGN(_brk_end, PMD_SIZE) - IMAGE_START)
#define TEXT_SIZE	(ALIGN((unsigned long)_etext, PMD_SIZE) - IMAGE_START)

#define for_each_slot(addr) \
	for (unsigned long addr = __START_KERNEL_map; addr < MODULES_VADDR; addr += PMD_SIZE)

unsigned long flare_split_tables;

static bool is_between(unsigned long addr, const void *start, const void *end)
{
	return addr >= PAGE_ALIGN((unsigned long)start) && addr + PAGE_SIZE <= (unsigned long)end;
}

/* Without PTI these stay mapped, though their pages have other owners by now. */
static bool was_freed(unsigned long addr)
{
	return is_between(addr, _etext, __start_rodata) || is_between(addr, __end_rodata, _sdata) ||
	       is_between(addr, __init_begin, __init_end) || addr >= PAGE_ALIGN(_brk_end);
}

static bool looks_like_code(unsigned long addr)
{
	unsigned long before_window = roundup(KERNEL_IMAGE_SIZE, IMAGE_SIZE);

	return (addr - IMAGE_START + before_window) % IMAGE_SIZE < TEXT_SIZE;
}

/* Give the same pages and permissions a table of PTEs, as set_memory_4k() does to all aliases. */
static void split_large_page(pmd_t *pmd)
{
	pte_t *ptes = (pte_t *)__get_free_page(GFP_KERNEL);

	if (!ptes)
		panic("flare: no memory to split the kernel's pages\n");

	guard(spinlock)(&pgd_lock);
	if (!pmd_leaf(*pmd)) {
		free_page((unsigned long)ptes);
		return;
	}
	for (unsigned int i = 0; i < PTRS_PER_PTE; i++)
		ptes[i] = pfn_pte(pmd_pfn(*pmd) + i, __pgprot(pmd_flags(*pmd) & ~_PAGE_PSE));
	set_pmd(pmd, __pmd(__pa(ptes) | _KERNPG_TABLE));
	flare_split_tables++;
}

static void cover_holes(unsigned long slot)
{
	u64 *pte = flare_walk(swapper_pg_dir, slot, 0);

	for (unsigned long addr = slot; addr < slot + PMD_SIZE; addr += PAGE_SIZE, pte++) {
		if (was_freed(addr) || !(*pte & _PAGE_PRESENT))
			WRITE_ONCE(*pte, flare_dummy_pte(looks_like_code(addr)));
		else
			WRITE_ONCE(*pte, (*pte & ~_PAGE_GLOBAL) | (flare_data_pte & _PAGE_GLOBAL));
	}
}

/*
 * User mode needs the entry text alone. PTI may have added the rest of the text
 * and the constants, to keep them global. Without those, all of the window can
 * look like code, which leaves every base possible.
 */
static void cover_user_tables(pgd_t *top)
{
	for_each_slot(addr) {
		u64 entry = flare_dummy_pmd(true);

		if (addr + PMD_SIZE > (unsigned long)__entry_text_start &&
		    addr < (unsigned long)__entry_text_end)
			entry = *flare_walk(swapper_pg_dir, addr, 1);
		WRITE_ONCE(*flare_walk(top, addr, 1), entry);
	}
}

/* The image has its final permissions, and init has not started. */
void flare_cover_image(void)
{
	if (!flare_enabled)
		return;

	for_each_slot(addr) {
		u64 *pmd = flare_walk(swapper_pg_dir, addr, 1);

		if (addr - IMAGE_START < IMAGE_SIZE)
			split_large_page((pmd_t *)pmd);
		else
			WRITE_ONCE(*pmd, flare_dummy_pmd(looks_like_code(addr)));
	}
	/* No CPU may hold a large page and a small one that differ. */
	flush_tlb_all();

	for (unsigned long offset = 0; offset < IMAGE_SIZE; offset += PMD_SIZE)
		cover_holes(IMAGE_START + offset);
	if (flare_user_pgd())
		cover_user_tables(flare_user_pgd());
	flush_tlb_all();

	flare_seal_dummies();
	pr_info("unused kernel addresses are covered\n");
}
