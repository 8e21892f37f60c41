// SPDX-License-Identifier: GPL-2.0-only
/*
 * The near range, for CPUs whose returns have to go through the kernel's thunk.
 *
 * The thunks against SRSO and Retbleed work only at their own address, and only
 * if a direct jump leads there. So on such a CPU aliases are in the unused
 * gigabyte below the kernel's text, all of which reaches all of that text. The
 * range does not follow the kernel's base, which it would give away.
 *
 * That is too small for each alias to have page tables of its own. The tables are
 * permanent, and a bitmap has the pages that are taken.
 */
#include <linux/bitmap.h>
#include <linux/gfp.h>
#include <linux/kprobes.h>
#include <linux/mm.h>

#include <asm/adelie.h>
#include <asm/nospec-branch.h>

#include "core.h"
#include "cover.h"
#include "mapper.h"
#include "near.h"

#define NEAR_PAGES	(ADELIE_NEAR_SIZE >> PAGE_SHIFT)

static_assert(ADELIE_NEAR_SIZE == PUD_SIZE && ADELIE_NEAR_SIZE == ADELIE_TREE_REACH);
static_assert(__START_KERNEL_map + KERNEL_IMAGE_SIZE - ADELIE_NEAR_START <= SZ_2G);

bool adelie_near __ro_after_init;

static u64 *ptes __ro_after_init;
static DECLARE_BITMAP(taken, NEAR_PAGES);

static unsigned int page_number(unsigned long addr)
{
	return (addr >> PAGE_SHIFT) % NEAR_PAGES;
}

/* The bits from @page up to @end that are in the word of the first */
static unsigned long bits_in_word(unsigned int page, unsigned int end)
{
	const bool is_last = BIT_WORD(page) == BIT_WORD(end - 1);

	return BITMAP_FIRST_WORD_MASK(page) & (is_last ? BITMAP_LAST_WORD_MASK(end) : ~0UL);
}

#define for_each_word(page, first, end) \
	for (unsigned int page = first; page < (end); page = (page | (BITS_PER_LONG - 1)) + 1)

static nokprobe_inline void release(unsigned int first, unsigned int end)
{
	for_each_word(page, first, end)
		set_mask_bits(&taken[BIT_WORD(page)], bits_in_word(page, end), 0UL);
}

/* Returns false, and takes none, if an alias has one of them or had it since the last flush. */
bool adelie_take_near(unsigned long addr, unsigned int pages)
{
	const unsigned int first = page_number(addr), end = first + pages;

	for_each_word(page, first, end) {
		const unsigned long bits = bits_in_word(page, end);
		unsigned long *word = &taken[BIT_WORD(page)], old = READ_ONCE(*word);

		do {
			if (old & bits) {
				release(first, page);
				return false;
			}
		} while (!try_cmpxchg(word, &old, old | bits));
	}
	return true;
}
NOKPROBE_SYMBOL(adelie_take_near);

void adelie_release_near(unsigned long addr, unsigned int pages)
{
	release(page_number(addr), page_number(addr) + pages);
}
NOKPROBE_SYMBOL(adelie_release_near);

/* Where to write the PTEs for @pages from @addr, which the caller has taken */
u64 *adelie_vacant_near_ptes(unsigned long addr, unsigned int pages)
{
	const u64 vacant = adelie_vacant_pte(&adelie_alias_range, addr);
	u64 *first = &ptes[page_number(addr)];

	for (unsigned int i = 0; i < pages; i++) {
		/* One module's calls would go into another's pages. */
		if (first[i] != vacant)
			panic("adelie: the record of free addresses is damaged\n");
	}
	return first;
}
NOKPROBE_SYMBOL(adelie_vacant_near_ptes);

/* Under FLARE they are all in one stripe. */
void adelie_unmap_near(unsigned long addr, unsigned int pages)
{
	const u64 vacant = adelie_vacant_pte(&adelie_alias_range, addr);

	for (unsigned int i = 0; i < pages; i++)
		WRITE_ONCE(ptes[page_number(addr) + i], vacant);
}

/* The thunk against ITS is a plain RET in the right place, which a far module's PLT can provide. */
static bool __init returns_need_kernel_thunk(void)
{
	return cpu_feature_enabled(X86_FEATURE_RETHUNK) && x86_return_thunk != its_return_thunk;
}

/* The mitigations have been chosen. Every address space shares the table of PUDs. */
static int __init adelie_near_init(void)
{
	pud_t *pud = &level3_kernel_pgt[pud_index(ADELIE_NEAR_START)];
	u64 *pmds;

	if (!adelie_alias_range.size || !returns_need_kernel_thunk())
		return 0;

	pmds = (u64 *)get_zeroed_page(GFP_KERNEL);
	ptes = alloc_pages_exact(NEAR_PAGES * sizeof(*ptes), GFP_KERNEL);
	if (!pmds || !ptes || native_pud_val(*pud))
		panic("adelie: cannot reserve the near range\n");

	for (unsigned int i = 0; i < PTRS_PER_PMD; i++) {
		adelie_unmap_near(ADELIE_NEAR_START + i * PMD_SIZE, PTRS_PER_PTE);
		pmds[i] = __pa(&ptes[i * PTRS_PER_PTE]) | _KERNPG_TABLE;
	}
	native_set_pud(pud, native_make_pud(__pa(pmds) | _KERNPG_TABLE));
	adelie_totals.table_pages += 1 + PTRS_PER_PMD;

	adelie_alias_range.size = ADELIE_NEAR_SIZE;
	adelie_alias_range.start = ADELIE_NEAR_START;
	adelie_near = true;
	return 0;
}
early_initcall(adelie_near_init);
