// SPDX-License-Identifier: GPL-2.0-only
/*
 * The page tables of the two ranges: the one for aliases, and the one for stacks.
 *
 * Each generation and each stack has a tree of tables to itself, for life. It is
 * filled in private and then linked into a free slot: one entry of the tables
 * below the PGD, which are permanent. So mapping needs no memory and no lock,
 * and unmapping is one write. A table always serves the same level, so whatever
 * an idle CPU has cached of it never takes a module's page for a table.
 *
 * A tree is a list of pages through their private fields: a table for each level
 * above the PTEs, and then the leaves. Level 0 holds PTEs.
 *
 * A walk without the lock disables interrupts. That holds up the flush, so what
 * it finds is not reused or freed until it is done.
 */
#include <linux/adelie.h>
#include <linux/export.h>
#include <linux/fault-inject.h>
#include <linux/gfp.h>
#include <linux/kprobes.h>
#include <linux/mm.h>

#include <asm/adelie.h>

#include "core.h"
#include "cover.h"
#include "mapper.h"

#define LEVEL_BITS	9
#define TOP_LEVEL	(pgtable_l5_enabled() ? 3 : 2)

DECLARE_FAULT_ATTR(adelie_fail_alloc);

static DECLARE_BITMAP(alias_slots, ADELIE_RANGE_ENTRIES * PTRS_PER_PTE);

/*
 * ADELIE_RANGE_START is an alternative, and is wrong between its two patches.
 * text_poke_early() looks addresses up in that time, so they need variables.
 */
struct adelie_range adelie_alias_range __ro_after_init = { .taken = alias_slots };

static __always_inline unsigned int table_index(unsigned long addr, int level)
{
	return (addr >> (PAGE_SHIFT + level * LEVEL_BITS)) & (PTRS_PER_PTE - 1);
}

static __always_inline u64 *table_below(u64 entry)
{
	return entry & _PAGE_PRESENT ? __va(entry & PTE_PFN_MASK) : NULL;
}

static __always_inline u64 *top_table(unsigned long addr)
{
	return table_below(native_pgd_val(swapper_pg_dir[pgd_index(addr)]));
}

static __always_inline u64 *descend(u64 *table, unsigned long addr, int level)
{
	return table ? table_below(READ_ONCE(table[table_index(addr, level)])) : NULL;
}

static __always_inline u64 *find_pte(unsigned long addr)
{
	u64 *table = top_table(addr);

	if (pgtable_l5_enabled())
		table = descend(table, addr, 3);
	table = descend(descend(table, addr, 2), addr, 1);
	return table ? &table[table_index(addr, 0)] : NULL;
}

/* The PTE for @addr, or NULL. That is in one of the ranges. */
u64 *adelie_find_pte(unsigned long addr)
{
	return find_pte(addr);
}

/* The PTE of a page that is mapped in the module window */
u64 *adelie_home_pte(unsigned long addr)
{
	u64 *pmds = __va(native_pud_val(level3_kernel_pgt[pud_index(addr)]) & PTE_PFN_MASK);
	u64 *ptes = __va(READ_ONCE(pmds[pmd_index(addr)]) & PTE_PFN_MASK);

	return &ptes[pte_index(addr)];
}
NOKPROBE_SYMBOL(adelie_home_pte);

static u64 table_entry(struct page *page)
{
	return PFN_PHYS(page_to_pfn(page)) | _KERNPG_TABLE;
}

static struct page *next_table(struct page *page)
{
	return (struct page *)page_private(page);
}

/* What an entry at @level holds while it maps nothing of ours */
static u64 vacant(const struct adelie_range *range, unsigned long addr, int level)
{
	return range->covered ? flare_vacant_entry(addr, level) : 0;
}

u64 adelie_vacant_pte(const struct adelie_range *range, unsigned long addr)
{
	return vacant(range, addr, 0);
}
NOKPROBE_SYMBOL(adelie_vacant_pte);

/* Or NULL */
struct page *adelie_alloc_page(int node, gfp_t gfp)
{
	if (adelie_should_fail())
		return NULL;
	return alloc_pages_node(node, gfp | __GFP_NOWARN, 0);
}

void adelie_free_tree(struct page *tree)
{
	while (tree) {
		struct page *page = tree;

		tree = next_table(page);
		set_page_private(page, 0);
		__free_page(page);
		adelie_totals.table_pages--;
	}
}

/* With so many tables of PTEs, or NULL */
struct page *adelie_alloc_tree(const struct adelie_range *range, unsigned int leaves, int node,
			       gfp_t gfp)
{
	struct page *tree = NULL;

	for (int level = 1 - leaves; level < TOP_LEVEL; level++) {
		struct page *page = adelie_alloc_page(node, range->covered ? gfp : gfp | __GFP_ZERO);

		if (!page) {
			adelie_free_tree(tree);
			return NULL;
		}
		/* It starts as the shared table that a vacant entry above it leads to. */
		if (range->covered)
			copy_page(page_address(page), table_below(vacant(range, 0, max(level, 0) + 1)));

		adelie_totals.table_pages++;
		page->index = 0;
		set_page_private(page, (unsigned long)tree);
		tree = page;
	}
	return tree;
}

static nokprobe_inline unsigned long slot_of(const struct adelie_range *range, unsigned long addr)
{
	return ((addr - range->start) & (range->size - 1)) >> (PAGE_SHIFT + TOP_LEVEL * LEVEL_BITS);
}

/* Returns false if another tree has the slot for @addr, or had it since the last flush. */
bool adelie_take_slot(const struct adelie_range *range, unsigned long addr)
{
	return !test_and_set_bit(slot_of(range, addr), range->taken);
}
NOKPROBE_SYMBOL(adelie_take_slot);

void adelie_release_slot(const struct adelie_range *range, unsigned long addr)
{
	clear_bit(slot_of(range, addr), range->taken);
}

/* Take out what @tree mapped last, and make it ready for the block of @addr. */
struct adelie_filler adelie_empty_tree(const struct adelie_range *range, struct page *tree,
				       unsigned long addr)
{
	struct page *middle = pgtable_l5_enabled() ? next_table(tree) : tree;
	u64 *pmds = page_address(middle);

	if (middle != tree) {
		u64 *puds = page_address(tree);

		puds[middle->index % PTRS_PER_PTE] = vacant(range, 0, 2);
		middle->index = table_index(addr, 2);
		puds[middle->index] = table_entry(middle);
	}

	for (struct page *leaf = next_table(middle); leaf && leaf->index; leaf = next_table(leaf)) {
		const union adelie_table_use use = { leaf->index };
		const unsigned long was = use.parent * PMD_SIZE;

		memset64((u64 *)page_address(leaf) + use.first, vacant(range, was, 0),
			 use.end - use.first);
		pmds[use.parent] = vacant(range, was, 1);
		leaf->index = 0;
	}
	return (struct adelie_filler){ range, pmds, next_table(middle) };
}
NOKPROBE_SYMBOL(adelie_empty_tree);

/* Turn @filler to the table of PTEs for @addr. */
void adelie_turn_to_leaf(struct adelie_filler *filler, unsigned long addr)
{
	const u16 parent = table_index(addr, 1);
	struct page *leaf = filler->leaf;

	if (filler->pmds[parent] == vacant(filler->range, addr, 1)) {
		const union adelie_table_use use = { .parent = parent, .first = PTRS_PER_PTE };
		const u64 unused = vacant(filler->range, addr, 0);

		filler->leaf = next_table(leaf);
		filler->pmds[parent] = table_entry(leaf);
		filler->ptes = page_address(leaf);
		leaf->index = use.word;
		if (*filler->ptes != unused)
			memset64(filler->ptes, unused, PTRS_PER_PTE);
	} else {
		leaf = pfn_to_page(PHYS_PFN(filler->pmds[parent] & PTE_PFN_MASK));
		filler->ptes = page_address(leaf);
	}
	filler->use = (union adelie_table_use *)&leaf->index;
	filler->block = addr & PMD_MASK;
}
NOKPROBE_SYMBOL(adelie_turn_to_leaf);

/* Where the range is covered, a flush has to come before the first use. */
void adelie_link_tree(const struct adelie_range *range, struct page *tree, unsigned long addr)
{
	u64 *slot = &top_table(addr)[table_index(addr, TOP_LEVEL)];

	/* One module's calls would go into another's pages. */
	if (READ_ONCE(*slot) != vacant(range, addr, TOP_LEVEL))
		panic("adelie: the record of free addresses is damaged\n");

	/* A CPU that walks to the tree must find it filled. */
	smp_store_release(slot, table_entry(tree));
}
NOKPROBE_SYMBOL(adelie_link_tree);

void adelie_unlink_tree(const struct adelie_range *range, unsigned long addr)
{
	/* ptdump reads an entry more than once, and relies on this lock. */
	mmap_assert_locked(&init_mm);
	WRITE_ONCE(top_table(addr)[table_index(addr, TOP_LEVEL)], vacant(range, addr, TOP_LEVEL));
}

/*
 * The private field of the page of text, or of data, that @addr maps; or 0.
 * @addr is inside one of the ranges, and interrupts are disabled.
 */
noinstr unsigned long adelie_page_private(unsigned long addr, bool text)
{
	u64 *entry = find_pte(addr);
	u64 pte = entry ? READ_ONCE(*entry) : 0;

	if (!(pte & _PAGE_PRESENT) || (text && pte & _PAGE_NX))
		return 0;
	return READ_ONCE(pfn_to_page((pte & PTE_PFN_MASK) >> PAGE_SHIFT)->private);
}

/**
 * adelie_home() - translate an instruction pointer
 * @addr: any address
 *
 * The page tables already say which page an alias maps, and the page says where
 * its home is. So this takes constant time and no lock, and works in an NMI and
 * in the INT3 handler. An alias can only vanish under it if no call is in it,
 * and the answer is then for a report at most.
 *
 * Return: the home address if @addr is in the text of an alias, or else @addr.
 */
noinstr unsigned long adelie_home(unsigned long addr)
{
	unsigned long flags, home;

	if (likely(addr - adelie_alias_range.start >= adelie_alias_range.size))
		return addr;

	flags = arch_local_irq_save();
	home = adelie_page_private(addr, true);
	arch_local_irq_restore(flags);

	return home ? home + offset_in_page(addr) : addr;
}
EXPORT_SYMBOL(adelie_home);

void __init adelie_reserve_range(void)
{
	/* There the hypervisor owns the tables, and every module stays at home. */
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return;

	for (unsigned long offset = 0; offset < ADELIE_RANGE_SIZE; offset += PGDIR_SIZE) {
		pgd_t *pgd = pgd_offset_k(ADELIE_RANGE_START + offset);
		struct page *page = adelie_alloc_page(NUMA_NO_NODE, GFP_KERNEL | __GFP_ZERO);

		if (!page || native_pgd_val(*pgd))
			panic("adelie: cannot reserve the address range\n");
		native_set_pgd(pgd, native_make_pgd(table_entry(page)));
		adelie_totals.table_pages++;
	}
	adelie_alias_range.start = ADELIE_RANGE_START;
	adelie_alias_range.size = ADELIE_RANGE_SIZE;
	adelie_alias_range.covered = flare_decide();
}
