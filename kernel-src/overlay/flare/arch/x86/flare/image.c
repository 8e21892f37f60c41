// SPDX-License-Identifier: GPL-2.0-only
/*
 * The window that holds the kernel's image.
 *
 * The image has code and then data, at a distance that the linker fixed. So no
 * one pattern of executable pages suits every base. The image's own pattern is
 * repeated across the window, which leaves one base in each repeat possible.
 */
#define pr_fmt(fmt) "flare: " fmt

#include <linux/mm.h>
#include <linux/set_memory.h>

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

/* A page of the image takes its looks from the dummies. With rodata=off its data could run. */
static u64 like_a_dummy(u64 pte, u64 dummy)
{
	return (pte & ~_PAGE_GLOBAL) | (dummy & (_PAGE_GLOBAL | _PAGE_NX));
}

static void cover_holes(unsigned long slot)
{
	u64 *pte = flare_walk(swapper_pg_dir, slot, 0);

	for (unsigned long addr = slot; addr < slot + PMD_SIZE; addr += PAGE_SIZE, pte++) {
		u64 dummy = flare_dummy_pte(looks_like_code(addr));

		if (was_freed(addr) || !(*pte & _PAGE_PRESENT))
			WRITE_ONCE(*pte, dummy);
		else
			WRITE_ONCE(*pte, like_a_dummy(*pte, dummy));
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

	/* The text's alias in the direct map became global too, and would outlast a system call. */
	if (set_memory_nonglobal((unsigned long)lm_alias(_text), TEXT_SIZE / PAGE_SIZE))
		panic("flare: cannot cover the text's alias\n");
}

/* The image has its final permissions, and init has not started. */
void flare_cover_image(void)
{
	if (!flare_enabled)
		return;

	for_each_slot(addr) {
		u64 *pmd = flare_walk(swapper_pg_dir, addr, 1);

		/* PTI unmaps what was freed, and that can be a whole large page. */
		if (addr - IMAGE_START < IMAGE_SIZE && *pmd & _PAGE_PRESENT)
			flare_split_tables += flare_split(pmd, 1);
		else
			WRITE_ONCE(*pmd, flare_dummy_pmd(looks_like_code(addr)));
	}
	/* No CPU may hold a large page and a small one that differ. */
	flush_tlb_all();

	for_each_slot(addr) {
		if (!flare_shared_table(*flare_walk(swapper_pg_dir, addr, 1)))
			cover_holes(addr);
	}
	if (flare_user_pgd())
		cover_user_tables(flare_user_pgd());
	flush_tlb_all();

	flare_cover_trampoline();
	flare_seal_dummies();
	pr_info("unused kernel addresses are covered\n");
}
