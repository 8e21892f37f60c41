/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_MAPPER_H
#define _ADELIE_MAPPER_H

#include <linux/fault-inject.h>
#include <linux/pgtable.h>
#include <linux/sizes.h>

/* What one tree maps lies in one aligned block of this size. */
#define ADELIE_TREE_REACH	SZ_1G

/**
 * struct adelie_range - where trees are linked
 * @start: its first address, which starts an entry of the PGD
 * @size: in bytes, a power of two
 * @covered: what is unused in it leads to FLARE's dummies
 * @taken: a bit for each slot, which is an entry of a table below the PGD
 */
struct adelie_range {
	unsigned long start, size;
	bool covered;
	unsigned long *taken;
};

/* In the index field of a table's page: the entry that points to it, and its own that are used */
union adelie_table_use {
	unsigned long word;
	struct {
		u16 parent, first, end;
	};
};

/**
 * struct adelie_filler - a tree that is being filled
 * @range: the range that it is for
 * @pmds: its table of PMDs
 * @leaf: the next of its tables of PTEs that is not in use
 * @block: the first address of the one that was written last, or 0
 * @ptes: that table
 * @use: and what is used of it
 */
struct adelie_filler {
	const struct adelie_range *range;
	u64 *pmds;
	struct page *leaf;
	unsigned long block;
	u64 *ptes;
	union adelie_table_use *use;
};

extern struct adelie_range adelie_alias_range;

/* Makes allocations fail, for tests */
extern struct fault_attr adelie_fail_alloc;

static inline bool adelie_should_fail(void)
{
#ifdef CONFIG_FAULT_INJECTION
	return unlikely(adelie_fail_alloc.probability) && should_fail(&adelie_fail_alloc, PAGE_SIZE);
#else
	return false;
#endif
}

/* These need adelie_lock. A flush of every TLB has to come before a tree is freed. */
struct page *adelie_alloc_page(int node, gfp_t gfp);
struct page *adelie_alloc_tree(const struct adelie_range *range, unsigned int leaves, int node,
			       gfp_t gfp);
void adelie_free_tree(struct page *tree);

/* These map, in this order, and work in any context. */
bool adelie_take_slot(const struct adelie_range *range, unsigned long addr);
struct adelie_filler adelie_empty_tree(const struct adelie_range *range, struct page *tree,
				       unsigned long addr);
void adelie_turn_to_leaf(struct adelie_filler *filler, unsigned long addr);
void adelie_link_tree(const struct adelie_range *range, struct page *tree, unsigned long addr);

/* These unmap. The first needs init_mm's lock, and a flush has to come before the second. */
void adelie_unlink_tree(const struct adelie_range *range, unsigned long addr);
void adelie_release_slot(const struct adelie_range *range, unsigned long addr);

u64 adelie_vacant_pte(const struct adelie_range *range, unsigned long addr);
u64 *adelie_find_pte(unsigned long addr);
u64 *adelie_home_pte(unsigned long addr);
unsigned long adelie_page_private(unsigned long addr, bool text);

/* Between emptying a tree and linking it: where to write the PTEs for @pages that share a table */
static __always_inline u64 *adelie_tree_ptes(struct adelie_filler *filler, unsigned long addr,
					     unsigned int pages)
{
	const u16 first = pte_index(addr);

	if (filler->block != (addr & PMD_MASK))
		adelie_turn_to_leaf(filler, addr);

	filler->use->first = min(filler->use->first, first);
	filler->use->end = max_t(u16, filler->use->end, first + pages);
	return filler->ptes + first;
}

/* How many of the @pages from @addr share its table of PTEs */
static inline unsigned int adelie_pages_in_leaf(unsigned long addr, unsigned int pages)
{
	return min_t(unsigned int, pages, PTRS_PER_PTE - pte_index(addr));
}

#endif /* _ADELIE_MAPPER_H */
