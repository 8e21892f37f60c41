// SPDX-License-Identifier: GPL-2.0-only
/*
 * The page tables of the reserved range.
 *
 * Nearly every alias needs tables of its own at each level. vunmap() never
 * frees tables, and would leak megabytes a second here. This mapper counts the
 * entries of each table in its page's private field, unlinks a table when it is
 * empty, and reuses it after the next TLB flush.
 *
 * A table is only ever reused at the same level, and never goes back to the
 * page allocator. So whatever a walk without a lock races with, it finds tables
 * where it expects tables. The pool is as large as the most that was in use.
 *
 * Level 0 holds PTEs. The tables below the PGD are permanent, because each
 * process has a copy of the entries that point to them.
 */
#include <linux/adelie.h>
#include <linux/gfp.h>
#include <linux/mm.h>

#include <asm/adelie.h>
#include <asm/tlbflush.h>

#include "mapper.h"

#define LEVEL_BITS	9
#define MAX_LEVELS	4
#define TOP_LEVEL	(pgtable_l5_enabled() ? 3 : 2)

/* Empty tables by level: those that a CPU may still have cached, and the rest */
static struct list_head unflushed_tables[MAX_LEVELS];
static struct list_head spare_tables[MAX_LEVELS];
static unsigned long table_pages;

static __always_inline bool in_reserved_range(unsigned long addr)
{
	return addr - ADELIE_RANGE_START < ADELIE_RANGE_SIZE;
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

static struct page *alloc_table(void)
{
	struct page *page = alloc_page(GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);

	if (page)
		table_pages++;
	return page;
}

static u64 table_entry(struct page *page)
{
	return PFN_PHYS(page_to_pfn(page)) | _KERNPG_TABLE;
}

/* Like leaf_table(), but adds what is missing: all of it, or nothing. */
static u64 *make_leaf_table(unsigned long addr)
{
	u64 *table = top_table(addr);

	for (int level = 0; level < TOP_LEVEL; level++) {
		struct page *page;

		if (!list_empty(&spare_tables[level]))
			continue;
		page = alloc_table();
		if (!page)
			return NULL;
		list_add(&page->lru, &spare_tables[level]);
	}

	for (int level = TOP_LEVEL; level > 0; level--) {
		u64 *entry = &table[table_index(addr, level)];

		if (!*entry) {
			struct list_head *spares = &spare_tables[level - 1];
			struct page *page = list_first_entry(spares, struct page, lru);

			list_del(&page->lru);
			WRITE_ONCE(*entry, table_entry(page));
			count_entries(table, 1);
		}
		table = table_below(*entry);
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
		WRITE_ONCE(path[level][table_index(addr, level)], 0);
		list_add(&virt_to_page(path[level - 1])->lru, &unflushed_tables[level - 1]);
		if (count_entries(path[level], -1))
			break;
	}
	mmap_read_unlock(&init_mm);
}

/* Whether these pages are inside the range, and unmapped */
bool adelie_is_free(unsigned long addr, unsigned int pages)
{
	if (!in_reserved_range(addr) || !in_reserved_range(addr + pages * PAGE_SIZE - 1))
		return false;

	for_each_leaf(addr, pages, n) {
		u64 *table = leaf_table(addr);

		if (table && memchr_inv(&table[table_index(addr, 0)], 0, n * sizeof(*table)))
			return false;
	}
	return true;
}

static void write_ptes(u64 *table, unsigned long addr, const pte_t *ptes, unsigned int n)
{
	u64 *entry = &table[table_index(addr, 0)];

	for (unsigned int i = 0; i < n; i++)
		WRITE_ONCE(entry[i], native_pte_val(ptes[i]));
}

/* Map free pages. After a failure, the caller unmaps the part that was done. */
int adelie_map(unsigned long addr, const pte_t *ptes, unsigned int pages)
{
	for_each_leaf(addr, pages, n) {
		u64 *table = make_leaf_table(addr);

		if (!table)
			return -ENOMEM;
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
		ptes += n;
	}
}

/* Unmap those of the pages that are mapped. adelie_flush() must follow. */
void adelie_unmap(unsigned long addr, unsigned int pages)
{
	for_each_leaf(addr, pages, n) {
		u64 *table = leaf_table(addr);
		u64 *entry;

		/* adelie_map() does all of a stretch, or none of it. */
		if (!table || !table[table_index(addr, 0)])
			continue;

		entry = &table[table_index(addr, 0)];
		for (unsigned int i = 0; i < n; i++)
			WRITE_ONCE(entry[i], 0);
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
	flush_tlb_all();

	for (int level = 0; level < TOP_LEVEL; level++)
		list_splice_init(&unflushed_tables[level], &spare_tables[level]);
}

unsigned long adelie_table_pages(void)
{
	return table_pages;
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
	u64 *table, pte;
	unsigned long home;

	if (likely(!in_reserved_range(addr)))
		return addr;

	table = leaf_table(addr);
	pte = table ? READ_ONCE(table[table_index(addr, 0)]) : 0;
	if ((pte & (_PAGE_PRESENT | _PAGE_NX)) != _PAGE_PRESENT)
		return addr;

	home = READ_ONCE(pfn_to_page((pte & PTE_PFN_MASK) >> PAGE_SHIFT)->private);
	return home ? home + offset_in_page(addr) : addr;
}

void __init adelie_reserve_range(void)
{
	for (int level = 0; level < MAX_LEVELS; level++) {
		INIT_LIST_HEAD(&unflushed_tables[level]);
		INIT_LIST_HEAD(&spare_tables[level]);
	}

	/* There the hypervisor owns the tables, and every module stays at home. */
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return;

	for (unsigned long offset = 0; offset < ADELIE_RANGE_SIZE; offset += PGDIR_SIZE) {
		pgd_t *pgd = pgd_offset_k(ADELIE_RANGE_START + offset);
		struct page *page = alloc_table();

		if (!page || native_pgd_val(*pgd))
			panic("adelie: cannot reserve the address range\n");
		native_set_pgd(pgd, native_make_pgd(table_entry(page)));
	}
}
