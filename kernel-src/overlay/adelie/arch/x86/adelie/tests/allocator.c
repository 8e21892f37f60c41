// SPDX-License-Identifier: GPL-2.0-only
/* Page tables and stacks. A failed assertion would keep the lock, so these only expect. */
#include <kunit/test.h>
#include <linux/mm.h>
#include <linux/uaccess.h>

#include "../core.h"
#include "../cpus.h"
#include "../mapper.h"
#include "../move.h"
#include "../pool.h"

static const struct adelie_range *const range = &adelie_alias_range;

static u8 pages[2][PAGE_SIZE] __aligned(PAGE_SIZE) = { { 11 }, { 22 } };

/* The byte at @addr, or a negative error */
static int peek(unsigned long addr)
{
	u8 byte;

	return get_kernel_nofault(byte, (u8 *)addr) ?: byte;
}

/* Returns the address, which is @offset into a slot that was free. */
static unsigned long map_both(struct page *tree, unsigned long offset)
{
	unsigned long addr = range->start + offset;
	struct adelie_filler filler;

	while (!adelie_take_slot(range, addr))
		addr += PGDIR_SIZE;

	filler = adelie_empty_tree(range, tree, addr);
	for (int i = 0; i < ARRAY_SIZE(pages); i++)
		*adelie_tree_ptes(&filler, addr + i * PAGE_SIZE, 1) =
			__pa_symbol(pages[i]) | pgprot_val(PAGE_KERNEL_RO);
	adelie_link_tree(range, tree, addr);
	adelie_flush();
	return addr;
}

static void unmap_both(unsigned long addr)
{
	mmap_read_lock(&init_mm);
	adelie_unlink_tree(range, addr);
	mmap_read_unlock(&init_mm);
	adelie_flush_idle_cpus_too();
	adelie_release_slot(range, addr);
}

static void a_tree_keeps_nothing_of_its_last_place(struct kunit *test)
{
	const unsigned long offsets[] = {
		0, PMD_SIZE - PAGE_SIZE, 5 * PAGE_SIZE, PUD_SIZE - 2 * PAGE_SIZE, PUD_SIZE + PAGE_SIZE,
	};
	struct page *tree;

	guard(adelie)();
	tree = adelie_alloc_tree(range, 2, NUMA_NO_NODE, GFP_KERNEL);
	KUNIT_EXPECT_NOT_NULL(test, tree);

	for (int i = 0; tree && i < ARRAY_SIZE(offsets); i++) {
		const unsigned long addr = map_both(tree, offsets[i]);

		KUNIT_EXPECT_EQ(test, peek(addr), 11);
		KUNIT_EXPECT_EQ(test, peek(addr + PAGE_SIZE), 22);
		KUNIT_EXPECT_FALSE(test, adelie_take_slot(range, addr + PAGE_SIZE));
		for (int earlier = 0; earlier < i; earlier++)
			KUNIT_EXPECT_LT(test, peek(addr - offsets[i] + offsets[earlier]), 0);

		unmap_both(addr);
		KUNIT_EXPECT_LT(test, peek(addr), 0);
		KUNIT_EXPECT_LT(test, peek(addr + PAGE_SIZE), 0);
	}
	adelie_free_tree(tree);
}

static void a_string_may_end_where_its_mapping_does(struct kunit *test)
{
	unsigned long addr;
	struct page *tree;
	const char *last;
	char copy[16];

	guard(adelie)();
	tree = adelie_alloc_tree(range, 1, NUMA_NO_NODE, GFP_KERNEL);
	KUNIT_EXPECT_NOT_NULL(test, tree);
	if (!tree)
		return;

	addr = map_both(tree, 0);
	last = (char *)addr + sizeof(pages) - 1;
	KUNIT_EXPECT_EQ(test, strncpy_from_kernel_nofault(copy, last, sizeof(copy)), 1);
	pages[1][PAGE_SIZE - 1] = 'a';
	KUNIT_EXPECT_EQ(test, strncpy_from_kernel_nofault(copy, last, sizeof(copy)), -EFAULT);
	pages[1][PAGE_SIZE - 1] = 0;
	unmap_both(addr);
	adelie_free_tree(tree);
}

/* It is in the user half, where SMAP makes an oops of even a probing access. */
static bool has_window(void)
{
	pgd_t *pgd = pgd_offset_pgd(__va(read_cr3_pa()), ADELIE_WINDOW);
	unsigned int level;
	pte_t *pte = lookup_address_in_pgd(pgd, ADELIE_WINDOW, &level);

	return pte && pte_present(*pte);
}

static void the_vault_is_written_only_while_it_is_open(struct kunit *test)
{
	for (int value = 1; value >= 0; value--) {
		bool inside = false;

		scoped_guard(adelie_vault) {
			adelie_window->deltas[0] = value;
			inside = has_window();
		}
		KUNIT_EXPECT_EQ(test, adelie_vault.deltas[0], value);
		KUNIT_EXPECT_TRUE(test, inside);
		KUNIT_EXPECT_FALSE(test, has_window());
	}
}

static void stacks_are_guarded_and_go_once_used(struct kunit *test)
{
	struct adelie_stats stats;
	unsigned long base;
	LIST_HEAD(none);
	long ticket;

	scoped_guard(adelie)
		adelie_want_stacks(true);
	adelie_take_stack(&ticket);
	KUNIT_ASSERT_NE(test, ticket, 0);

	base = ALIGN_DOWN(adelie_vault.stacks[(u16)ticket / 8].top, THREAD_SIZE);
	KUNIT_EXPECT_TRUE(test, is_vmalloc_addr((void *)base));
	KUNIT_EXPECT_GE(test, min(peek(base), peek(base + THREAD_SIZE - 1)), 0);
	KUNIT_EXPECT_LT(test, max(peek(base - 1), peek(base + THREAD_SIZE)), 0);

	adelie_stack_of(ticket)->link = current_stack_pointer;
	adelie_put_stack(ticket);
	KUNIT_EXPECT_EQ(test, adelie_move(ktime_get(), NSEC_PER_MSEC), 0);
	KUNIT_EXPECT_LT(test, peek(base), 0);

	adelie_choose(&none, false, false);
	adelie_read_stats(&stats);
	KUNIT_EXPECT_EQ(test, stats.stacks_unmapped, stats.stacks_mapped);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_tree_keeps_nothing_of_its_last_place),
	KUNIT_CASE(a_string_may_end_where_its_mapping_does),
	KUNIT_CASE(the_vault_is_written_only_while_it_is_open),
	KUNIT_CASE(stacks_are_guarded_and_go_once_used),
	{}
};

static struct kunit_suite suite = {
	.name		= "adelie_allocator",
	.test_cases	= cases,
};
kunit_test_suite(suite);
