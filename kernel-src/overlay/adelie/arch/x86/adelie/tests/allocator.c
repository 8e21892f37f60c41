// SPDX-License-Identifier: GPL-2.0-only
/* Page tables and stacks. A failed assertion would keep the lock, so these only expect. */
#include <kunit/test.h>
#include <linux/fault-inject.h>
#include <linux/mm.h>
#include <linux/uaccess.h>

#include <asm/adelie.h>

#include "../core.h"
#include "../cover.h"
#include "../mapper.h"
#include "../stack.h"

static u8 pages[2][PAGE_SIZE] __aligned(PAGE_SIZE) = { { 11 }, { 22 } };

/* The byte at @addr, or a negative error */
static int peek(unsigned long addr)
{
	u8 byte;

	return get_kernel_nofault(byte, (u8 *)addr) ?: byte;
}

static int map_both(unsigned long addr)
{
	const pte_t ptes[] = {
		pfn_pte(PHYS_PFN(__pa_symbol(pages[0])), PAGE_KERNEL_RO),
		pfn_pte(PHYS_PFN(__pa_symbol(pages[1])), PAGE_KERNEL_RO),
	};
	int err = adelie_map(addr, ptes, ARRAY_SIZE(ptes), GFP_KERNEL);

	adelie_flush();
	return err;
}

static void unmap_both(unsigned long addr)
{
	adelie_unmap(addr, ARRAY_SIZE(pages));
	adelie_flush();
}

static void mappings_cross_tables_of_each_level(struct kunit *test)
{
	const unsigned long sizes[] = { PAGE_SIZE, PMD_SIZE, PUD_SIZE, P4D_SIZE, PGDIR_SIZE };

	guard(adelie)();
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		unsigned long addr = ADELIE_RANGE_START + sizes[i] - PAGE_SIZE;

		KUNIT_EXPECT_EQ(test, map_both(addr), 0);
		KUNIT_EXPECT_EQ(test, peek(addr), 11);
		KUNIT_EXPECT_EQ(test, peek(addr + PAGE_SIZE), 22);
		KUNIT_EXPECT_FALSE(test, adelie_is_free(addr + PAGE_SIZE, 2));
		KUNIT_EXPECT_TRUE(test, adelie_is_free(addr + 2 * PAGE_SIZE, 2));

		unmap_both(addr);
		KUNIT_EXPECT_TRUE(test, adelie_is_free(addr, 2));
		KUNIT_EXPECT_LT(test, peek(addr), 0);
		KUNIT_EXPECT_LT(test, peek(addr + PAGE_SIZE), 0);
	}
}

static void a_shared_table_outlives_one_mapping(struct kunit *test)
{
	const unsigned long first = ADELIE_RANGE_START, second = first + 2 * PAGE_SIZE;

	guard(adelie)();
	KUNIT_EXPECT_EQ(test, map_both(first) ?: map_both(second), 0);
	unmap_both(first);
	KUNIT_EXPECT_EQ(test, peek(second), 11);
	unmap_both(second);
}

static void a_string_may_end_where_its_mapping_does(struct kunit *test)
{
	const char *last = (char *)ADELIE_RANGE_START + sizeof(pages) - 1;
	char copy[16];

	guard(adelie)();
	KUNIT_EXPECT_EQ(test, map_both(ADELIE_RANGE_START), 0);
	KUNIT_EXPECT_EQ(test, strncpy_from_kernel_nofault(copy, last, sizeof(copy)), 1);
	pages[1][PAGE_SIZE - 1] = 'a';
	KUNIT_EXPECT_EQ(test, strncpy_from_kernel_nofault(copy, last, sizeof(copy)), -EFAULT);
	pages[1][PAGE_SIZE - 1] = 0;
	unmap_both(ADELIE_RANGE_START);
}

static void tables_are_reused(struct kunit *test)
{
	unsigned long held = 0;

	guard(adelie)();
	for (unsigned long i = 0; i < 100; i++) {
		unsigned long addr = ADELIE_RANGE_START + i * (ADELIE_RANGE_SIZE / 128);

		KUNIT_EXPECT_EQ(test, map_both(addr), 0);
		unmap_both(addr);
		held = held ?: adelie_totals.table_pages;
	}
	KUNIT_EXPECT_EQ(test, adelie_totals.table_pages, held);
}

static void a_flush_needs_a_reason(struct kunit *test)
{
	u64 before;

	guard(adelie)();
	before = adelie_totals.flushes;
	KUNIT_EXPECT_EQ(test, map_both(ADELIE_RANGE_START), 0);
	/* A dummy was in its place. */
	before += flare_enabled;
	KUNIT_EXPECT_EQ(test, adelie_totals.flushes, before);
	unmap_both(ADELIE_RANGE_START);
	KUNIT_EXPECT_EQ(test, adelie_totals.flushes, before + 1);
}

static void a_failed_mapping_can_be_undone(struct kunit *test)
{
#ifdef CONFIG_FAULT_INJECTION
	const unsigned long addr = ADELIE_RANGE_START + PMD_SIZE - PAGE_SIZE;
	const struct fault_attr saved = adelie_fail_alloc;

	guard(adelie)();
	/* So that there are spare tables, and each of the two halves is one attempt */
	KUNIT_EXPECT_EQ(test, map_both(addr), 0);
	unmap_both(addr);

	adelie_fail_alloc.probability = 100;
	adelie_fail_alloc.interval = 2;
	adelie_fail_alloc.verbose = 0;
	KUNIT_EXPECT_EQ(test, map_both(addr), -ENOMEM);
	KUNIT_EXPECT_EQ(test, peek(addr), 11);
	adelie_fail_alloc = saved;

	unmap_both(addr);
	KUNIT_EXPECT_TRUE(test, adelie_is_free(addr, 2));
#else
	kunit_skip(test, "needs CONFIG_FAULT_INJECTION");
#endif
}

static void stacks_are_guarded_and_go_once_used(struct kunit *test)
{
	struct module *mod = kunit_kzalloc(test, sizeof(*mod), GFP_KERNEL);
	struct adelie_stack *stack = NULL;
	struct adelie_module am = {};
	struct adelie_stats stats;
	unsigned long base;

	KUNIT_ASSERT_NOT_NULL(test, mod);
	mod->arch.adelie = &am;
	adelie_switch_stacks(&mod, 1, true);
	KUNIT_EXPECT_EQ(test, am.stack_limit, adelie_stack_range);

	adelie_take_stack(&stack);
	KUNIT_ASSERT_NOT_NULL(test, stack);
	base = ALIGN_DOWN(stack->top, THREAD_SIZE);
	KUNIT_EXPECT_TRUE(test, is_vmalloc_addr((void *)base));
	KUNIT_EXPECT_GE(test, min(peek(base), peek(base + THREAD_SIZE - 1)), 0);
	KUNIT_EXPECT_LT(test, max(peek(base - 1), peek(base + THREAD_SIZE)), 0);

	stack->link = current_stack_pointer;
	adelie_put_stack(stack);
	KUNIT_EXPECT_EQ(test, adelie_move(NULL, 0), 0);
	KUNIT_EXPECT_LT(test, peek(base), 0);

	adelie_switch_stacks(&mod, 1, false);
	adelie_read_stats(&stats);
	KUNIT_EXPECT_EQ(test, am.stack_limit, 0);
	KUNIT_EXPECT_EQ(test, stats.stacks_unmapped, stats.stacks_mapped);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(mappings_cross_tables_of_each_level),
	KUNIT_CASE(a_shared_table_outlives_one_mapping),
	KUNIT_CASE(a_string_may_end_where_its_mapping_does),
	KUNIT_CASE(tables_are_reused),
	KUNIT_CASE(a_flush_needs_a_reason),
	KUNIT_CASE(a_failed_mapping_can_be_undone),
	KUNIT_CASE(stacks_are_guarded_and_go_once_used),
	{}
};

static struct kunit_suite suite = {
	.name		= "adelie_allocator",
	.test_cases	= cases,
};
kunit_test_suite(suite);
