// SPDX-License-Identifier: GPL-2.0-only
/*
 * The page tables of the two ranges: the one for aliases, and the one for stacks.
 *
 * Nearly every alias needs tables of its own at each level. vunmap() never
 * frees tables, and would leak megabytes a second here. This mapper counts the
 * entries of each table in its page's private field, unlinks a table when it is
 * empty, and reuses it after the next TLB flush.
 *
 * A walk without the lock disables interrupts. That holds up the flush, so what
 * it finds is not reused or freed until it is done.
 *
 * Under FLARE an unused entry is not 0, but leads to dummies. A table of ours
 * starts as a copy of the shared one that it replaces, and is such a copy again
 * by the time it is empty. Its page's index field has the entry to put back.
 *
 * Level 0 holds PTEs. The tables below the PGD are permanent, because each
 * process has a copy of the entries that point to them.
 */
#include <linux/adelie.h>
#include <linux/export.h>
#include <linux/fault-inject.h>
#include <linux/gfp.h>
#include <linux/mm.h>

#include <asm/adelie.h>
#include <asm/tlbflush.h>

#include "core.h"
#include "cover.h"
#include "mapper.h"

#define LEVEL_BITS	9
#define MAX_LEVELS	4
#define TOP_LEVEL	(pgtable_l5_enabled() ? 3 : 2)

/* A round of moves takes new tables for every alias before it gives any back. */
#define MAX_SPARES	(1024 + (TOP_LEVEL + flare_enabled) * adelie_totals.mappings)

/* Empty tables: those that a CPU may still have cached, and the rest by their content */
static LIST_HEAD(unflushed_tables);
static struct list_head spare_tables[FLARE_NR_TABLES];
static unsigned int nr_spares;

/* What a CPU may still have cached: pages that have gone or changed, and dummies */
static bool needs_flush;
static bool replaced_dummies;

DECLARE_FAULT_ATTR(adelie_fail_alloc);

/*
 * ADELIE_RANGE_START is an alternative, and is wrong between its two patches.
 * text_poke_early() looks addresses up in that time, so they need variables.
 */
static unsigned long range_start __ro_after_init;
static unsigned long range_size __ro_after_init;

static __always_inline bool in_reserved_range(unsigned long addr)
{
	return addr - range_start < range_size;
}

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

/* The table of PTEs that covers @addr, or NULL */
static __always_inline u64 *leaf_table(unsigned long addr)
{
	u64 *table = top_table(addr);

	for (int level = TOP_LEVEL; table && level > 0; level--)
		table = table_below(READ_ONCE(table[table_index(addr, level)]));
	return table;
}

/* How many of the @pages from @addr share its table of PTEs */
static unsigned int pages_in_leaf(unsigned long addr, unsigned int pages)
{
	return min(pages, PTRS_PER_PTE - table_index(addr, 0));
}

/* Run the body for each stretch of @n pages that lies in one table of PTEs. */
#define for_each_leaf(addr, pages, n)						\
	for (unsigned int n; (n = pages_in_leaf(addr, pages));			\
	     addr += n * PAGE_SIZE, pages -= n)

/* Returns the number of entries in use afterwards. */
static unsigned long count_entries(u64 *table, long change)
{
	return virt_to_page(table)->private += change;
}

/* A zeroed page, or NULL */
struct page *adelie_alloc_page(gfp_t gfp)
{
	if (should_fail(&adelie_fail_alloc, PAGE_SIZE))
		return NULL;
	return alloc_page(gfp | __GFP_ZERO | __GFP_NOWARN);
}

static struct page *alloc_table(gfp_t gfp)
{
	struct page *page = adelie_alloc_page(gfp);

	if (page)
		adelie_totals.table_pages++;
	return page;
}

static u64 table_entry(struct page *page)
{
	return PFN_PHYS(page_to_pfn(page)) | _KERNPG_TABLE;
}

static bool is_our_table(u64 entry)
{
	return entry && !flare_shared_table(entry);
}

static bool is_our_page(u64 pte)
{
	return pte && !flare_is_dummy(pte);
}

static void keep_spare(struct page *page)
{
	list_add(&page->lru, &spare_tables[flare_shared_table(page->index)]);
	nr_spares++;
}

/* An empty table that can take the place of the entry @unused, or NULL */
static struct page *take_table(u64 unused, gfp_t gfp)
{
	struct list_head *spares = &spare_tables[flare_shared_table(unused)];
	struct page *page = list_first_entry_or_null(spares, struct page, lru);

	if (page) {
		list_del(&page->lru);
		nr_spares--;
		return page;
	}

	page = alloc_table(gfp);
	if (!page)
		return NULL;
	page->index = unused;
	if (unused)
		copy_page(page_address(page), table_below(unused));
	return page;
}

/* Like leaf_table(), but adds what is missing: all of it, or nothing. */
static u64 *make_leaf_table(unsigned long addr, gfp_t gfp)
{
	struct page *missing[MAX_LEVELS];
	u64 *table = top_table(addr);
	int level = TOP_LEVEL;
	u64 unused;

	/* There are nearly always spares, and tests need this to fail regardless. */
	if (should_fail(&adelie_fail_alloc, PAGE_SIZE))
		return NULL;

	while (level > 0 && is_our_table(table[table_index(addr, level)]))
		table = table_below(table[table_index(addr, level--)]);

	unused = table[table_index(addr, level)];
	for (int below = level - 1; below >= 0; below--) {
		missing[below] = take_table(unused, gfp);
		if (!missing[below]) {
			while (++below < level)
				keep_spare(missing[below]);
			return NULL;
		}
		unused = ((u64 *)page_address(missing[below]))[table_index(addr, below)];
	}

	/* A CPU that walks to a copy must find it filled. */
	smp_wmb();

	for (; level > 0; level--) {
		WRITE_ONCE(table[table_index(addr, level)], table_entry(missing[level - 1]));
		count_entries(table, 1);
		table = page_address(missing[level - 1]);
	}
	return table;
}

/* Unlink the empty table of PTEs that covers @addr, and each table that this empties. */
static void unlink_tables(unsigned long addr)
{
	u64 *path[MAX_LEVELS];

	path[TOP_LEVEL] = top_table(addr);
	for (int level = TOP_LEVEL; level > 0; level--)
		path[level - 1] = table_below(path[level][table_index(addr, level)]);

	/* ptdump reads an entry more than once, and relies on this lock. */
	mmap_read_lock(&init_mm);
	for (int level = 1; level <= TOP_LEVEL; level++) {
		struct page *empty = virt_to_page(path[level - 1]);

		WRITE_ONCE(path[level][table_index(addr, level)], empty->index);
		list_add(&empty->lru, &unflushed_tables);
		if (count_entries(path[level], -1))
			break;
	}
	mmap_read_unlock(&init_mm);
}

/* Whether these pages, which are inside one of the ranges, are unmapped */
bool adelie_is_free(unsigned long addr, unsigned int pages)
{
	for_each_leaf(addr, pages, n) {
		u64 *table = leaf_table(addr);

		if (!table || flare_shared_table(table_entry(virt_to_page(table))))
			continue;
		for (unsigned int i = 0; i < n; i++) {
			if (is_our_page(table[table_index(addr, 0) + i]))
				return false;
		}
	}
	return true;
}

static void write_ptes(u64 *table, unsigned long addr, const pte_t *ptes, unsigned int n)
{
	u64 *entry = &table[table_index(addr, 0)];

	for (unsigned int i = 0; i < n; i++)
		WRITE_ONCE(entry[i], native_pte_val(ptes[i]));
}

/*
 * Map free pages. After a failure, the caller unmaps the part that was done. In
 * the range for aliases, adelie_flush() must come before their first use.
 */
int adelie_map(unsigned long addr, const pte_t *ptes, unsigned int pages, gfp_t gfp)
{
	/* A CPU could still hold an earlier translation of the same address. */
	WARN_ON_ONCE(needs_flush);

	for_each_leaf(addr, pages, n) {
		u64 *table = make_leaf_table(addr, gfp);

		if (!table)
			return -ENOMEM;
		replaced_dummies |= flare_is_dummy(table[table_index(addr, 0)]);
		write_ptes(table, addr, ptes, n);
		count_entries(table, n);
		ptes += n;
	}
	return 0;
}

/* Change the permissions of mapped pages. adelie_flush() must follow. */
void adelie_remap(unsigned long addr, const pte_t *ptes, unsigned int pages)
{
	for_each_leaf(addr, pages, n) {
		write_ptes(leaf_table(addr), addr, ptes, n);
		needs_flush = true;
		ptes += n;
	}
}

/* Unmap those of the pages that are mapped. adelie_flush() must follow. */
void adelie_unmap(unsigned long addr, unsigned int pages)
{
	for_each_leaf(addr, pages, n) {
		u64 *table = leaf_table(addr);
		u64 *entry, *shared, unused;

		/* adelie_map() does all of a stretch, or none of it. */
		if (!table || !is_our_page(table[table_index(addr, 0)]))
			continue;

		entry = &table[table_index(addr, 0)];
		shared = table_below(virt_to_page(table)->index);
		unused = shared ? *shared : 0;
		for (unsigned int i = 0; i < n; i++)
			WRITE_ONCE(entry[i], unused);
		needs_flush = true;
		if (!count_entries(table, -(long)n))
			unlink_tables(addr);
	}
}

/*
 * INVLPG would not do: it drops the cached upper levels of the current PCID
 * alone, and every address space shares these tables.
 */
void adelie_flush(void)
{
	struct page *page, *next;

	if (!needs_flush && !replaced_dummies)
		return;

	flush_tlb_all();
	needs_flush = false;
	replaced_dummies = false;
	adelie_totals.flushes++;

	list_for_each_entry_safe(page, next, &unflushed_tables, lru) {
		list_del(&page->lru);
		if (nr_spares < MAX_SPARES) {
			keep_spare(page);
		} else {
			__free_page(page);
			adelie_totals.table_pages--;
		}
	}
}

/*
 * The private field of the page of text, or of data, that @addr maps; or 0.
 * @addr is inside one of the ranges, and interrupts are disabled.
 */
noinstr unsigned long adelie_page_private(unsigned long addr, bool text)
{
	u64 *table = leaf_table(addr);
	u64 pte = table ? READ_ONCE(table[table_index(addr, 0)]) : 0;

	if (!(pte & _PAGE_PRESENT) || (text && pte & _PAGE_NX))
		return 0;
	return READ_ONCE(pfn_to_page((pte & PTE_PFN_MASK) >> PAGE_SHIFT)->private);
}

/* Record the home address of the text page that @pte maps, or 0 to forget it. */
void adelie_set_home(pte_t pte, unsigned long home)
{
	set_page_private(pte_page(pte), home);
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

	if (likely(!in_reserved_range(addr)))
		return addr;

	flags = arch_local_irq_save();
	home = adelie_page_private(addr, true);
	arch_local_irq_restore(flags);

	return home ? home + offset_in_page(addr) : addr;
}
EXPORT_SYMBOL(adelie_home);

void __init adelie_reserve_range(void)
{
	for (int i = 0; i < ARRAY_SIZE(spare_tables); i++)
		INIT_LIST_HEAD(&spare_tables[i]);

	/* There the hypervisor owns the tables, and every module stays at home. */
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return;

	for (unsigned long offset = 0; offset < ADELIE_RANGE_SIZE; offset += PGDIR_SIZE) {
		pgd_t *pgd = pgd_offset_k(ADELIE_RANGE_START + offset);
		struct page *page = alloc_table(GFP_KERNEL);

		if (!page || native_pgd_val(*pgd))
			panic("adelie: cannot reserve the address range\n");
		native_set_pgd(pgd, native_make_pgd(table_entry(page)));
	}
	range_start = ADELIE_RANGE_START;
	range_size = ADELIE_RANGE_SIZE;
}
