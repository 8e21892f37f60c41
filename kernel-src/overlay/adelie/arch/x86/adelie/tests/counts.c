// SPDX-License-Identifier: GPL-2.0-only
/* Counts of calls, and dormancy, on a module of one page that nothing runs in. */
#include <kunit/test.h>
#include <linux/execmem.h>
#include <linux/mm.h>
#include <linux/uaccess.h>

#include <asm/adelie.h>

#include "../alias.h"
#include "../cover.h"
#include "../dormancy.h"
#include "../generation.h"
#include "../move.h"
#include "../near.h"

static int set_up(struct kunit *test)
{
	static char reason[ADELIE_REASON_SIZE];
	struct module *mod = kunit_kzalloc(test, sizeof(*mod), GFP_KERNEL);
	struct adelie_module *am = mod ? kzalloc(sizeof(*am), GFP_KERNEL) : NULL;

	if (!am)
		return -ENOMEM;

	test->priv = am;
	am->mod = mod;
	am->movable = true;
	mod->arch.adelie = am;
	mod->mem[MOD_TEXT].size = PAGE_SIZE;
	mod->mem[MOD_TEXT].base = execmem_alloc(EXECMEM_MODULE_TEXT, PAGE_SIZE);
	if (!mod->mem[MOD_TEXT].base)
		return -ENOMEM;

	/* The key comes after the data, which under FLARE is in the next stripe. */
	mod->mem[MOD_DATA].base = mod->mem[MOD_TEXT].base + (flare_enabled ? ADELIE_STRIPE : PAGE_SIZE);
	am->retry_reason = reason;
	return adelie_add_route(am) ?: adelie_module_start(mod);
}

static void choose(struct adelie_module *am, unsigned int period_ms, bool dormancy)
{
	LIST_HEAD(modules);

	am->listed_ms = period_ms;
	list_add(&am->node, &modules);
	adelie_choose(&modules, false, dormancy);
}

static void tear_down(struct kunit *test)
{
	struct adelie_module *am = test->priv;
	struct module *mod = am ? am->mod : NULL;

	if (mod) {
		choose(am, 0, false);
		adelie_module_free(mod);
		execmem_free(mod->mem[MOD_TEXT].base);
	}
}

static struct adelie_module *chosen(struct kunit *test, bool dormancy)
{
	struct adelie_module *am = test->priv;

	choose(am, 1, dormancy);
	return am;
}

static void move(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, adelie_move(ktime_get(), NSEC_PER_MSEC), 0);
}

/* What the trampoline does on the way in, as if on @cpu */
static unsigned int enter(struct adelie_module *am, int cpu)
{
	per_cpu(adelie_calls, cpu)[adelie_current(am)] += CALL_ENTERS;
	return adelie_current(am);
}

static unsigned long *key_of(struct adelie_module *am, unsigned int number)
{
	return (unsigned long *)(adelie_key_home(am) + adelie_vault.deltas[number]);
}

/* After the half-way turn */
static bool is_mapped(unsigned long *key)
{
	unsigned long value;

	adelie_tidy(NSEC_PER_MSEC);
	return !get_kernel_nofault(value, key);
}

static void an_idle_generation_goes_with_the_move(struct kunit *test)
{
	struct adelie_module *am = chosen(test, false);
	unsigned long *place = key_of(am, adelie_current(am)), key = *place;

	adelie_count_out(enter(am, 0));
	move(test);
	KUNIT_EXPECT_TRUE(test, list_empty(&am->retired));
	KUNIT_EXPECT_FALSE(test, is_mapped(place));
	KUNIT_EXPECT_NE(test, *key_of(am, adelie_current(am)), key);
}

static void a_call_holds_its_own_generation_alone(struct kunit *test)
{
	struct adelie_module *am = chosen(test, false);
	const unsigned int number = enter(am, 0);
	unsigned long *place = key_of(am, number);

	for (int i = 0; i < 5; i++)
		move(test);
	KUNIT_EXPECT_TRUE(test, list_is_singular(&am->retired));
	KUNIT_EXPECT_TRUE(test, is_mapped(place));
	KUNIT_EXPECT_NE(test, am->oldest_retired_at, 0);

	adelie_count_out(number);
	KUNIT_EXPECT_FALSE(test, is_mapped(place));
	KUNIT_EXPECT_EQ(test, am->oldest_retired_at, 0);
}

static void calls_may_leave_on_another_cpu(struct kunit *test)
{
	struct adelie_module *am = chosen(test, false);
	const unsigned int number = adelie_current(am);
	unsigned long *place = key_of(am, number);
	int cpu;

	for_each_possible_cpu(cpu)
		enter(am, cpu);
	move(test);

	for_each_possible_cpu(cpu) {
		KUNIT_EXPECT_TRUE(test, is_mapped(place));
		adelie_count_out(number);
	}
	KUNIT_EXPECT_FALSE(test, is_mapped(place));
}

/* A caller was preempted between picking a generation and counting itself in. */
static void a_late_call_is_sent_on_and_holds_nothing_else(struct kunit *test)
{
	struct adelie_module *am = chosen(test, false);
	unsigned long number = adelie_current(am);

	move(test);
	adelie_count_in(number);
	KUNIT_EXPECT_EQ(test, adelie_vault.limits[number], LIMIT_CLOSED);
	adelie_reroute(&number);
	KUNIT_EXPECT_EQ(test, number, adelie_current(am));

	adelie_count_out(number);
	for (int i = 0; i < 3; i++)
		move(test);
	KUNIT_EXPECT_TRUE(test, list_empty(&am->retired));
}

static void a_transferred_call_holds_the_new_generation(struct kunit *test)
{
	struct adelie_module *am = chosen(test, false);
	struct adelie_frame frame = { .generation = enter(am, 0) };
	unsigned long *place = key_of(am, frame.generation);

	move(test);
	scoped_guard(adelie)
		adelie_transfer_call(&frame);
	KUNIT_EXPECT_EQ(test, frame.generation, adelie_current(am));
	KUNIT_EXPECT_FALSE(test, is_mapped(place));

	place = key_of(am, frame.generation);
	move(test);
	KUNIT_EXPECT_TRUE(test, is_mapped(place));
	adelie_count_out(frame.generation);
	KUNIT_EXPECT_FALSE(test, is_mapped(place));
}

static void a_module_is_dormant_between_calls(struct kunit *test)
{
	struct adelie_module *am = chosen(test, true);
	unsigned long *place;

	if (!adelie_can_be_dormant())
		kunit_skip(test, "needs RDRAND, and no FLARE");

	adelie_count_out(enter(am, 0));
	move(test);
	KUNIT_ASSERT_NE(test, adelie_current(am), 0);
	place = key_of(am, adelie_current(am));

	move(test);
	KUNIT_EXPECT_EQ(test, adelie_current(am), 0);
	KUNIT_EXPECT_FALSE(test, is_mapped(place));

	place = key_of(am, adelie_wake(am->route));
	KUNIT_EXPECT_TRUE(test, is_mapped(place));
	move(test);
	KUNIT_EXPECT_FALSE(test, is_mapped(place));
	KUNIT_EXPECT_NE(test, adelie_current(am), 0);
}

/* As an NMI finds it, when it has interrupted the call that took the first generation */
static void a_call_that_cannot_wait_wakes_the_module_too(struct kunit *test)
{
	struct adelie_module *am = chosen(test, true);
	struct adelie_generation *first;
	unsigned int number;

	if (!adelie_can_be_dormant())
		kunit_skip(test, "needs RDRAND, and no FLARE");

	move(test);
	first = xchg(&am->set_aside[0], NULL);
	KUNIT_ASSERT_NOT_NULL(test, first);

	scoped_guard(irqsave) {
		this_cpu_inc(adelie_waking);
		number = adelie_wake(am->route);
		this_cpu_dec(adelie_waking);
	}
	KUNIT_EXPECT_NE(test, number, first->number);
	KUNIT_EXPECT_TRUE(test, is_mapped(key_of(am, number)));
	WRITE_ONCE(am->set_aside[0], first);
}

static void a_full_near_range_stalls_a_module_but_lets_it_wake(struct kunit *test)
{
	const unsigned int pages = ADELIE_NEAR_SIZE / PAGE_SIZE;
	unsigned long *ours = kunit_kzalloc(test, bitmap_size(pages), GFP_KERNEL);
	struct adelie_module *am = chosen(test, true);
	unsigned int page;

	if (!adelie_near || !adelie_can_be_dormant())
		kunit_skip(test, "needs a return thunk, RDRAND, and no FLARE");
	KUNIT_ASSERT_NOT_NULL(test, ours);

	move(test);
	KUNIT_ASSERT_EQ(test, adelie_current(am), 0);
	for (page = 0; page < pages; page++)
		__assign_bit(page, ours, adelie_take_near(ADELIE_NEAR_START + page * PAGE_SIZE, 1));
	KUNIT_EXPECT_EQ(test, bitmap_weight(ours, pages), pages - 2 * ARRAY_SIZE(am->set_aside));

	KUNIT_EXPECT_TRUE(test, is_mapped(key_of(am, adelie_wake(am->route))));
	/* The place that the other spare held */
	adelie_read_stats(&(struct adelie_stats){});
	for (page = 0; page < pages; page++) {
		if (adelie_take_near(ADELIE_NEAR_START + page * PAGE_SIZE, 1))
			__set_bit(page, ours);
	}
	KUNIT_EXPECT_EQ(test, bitmap_weight(ours, pages), pages - 2);
	KUNIT_EXPECT_EQ(test, adelie_move(ktime_get(), NSEC_PER_MSEC), -ENOSPC);
	KUNIT_EXPECT_TRUE(test, am->stalled);

	for_each_set_bit(page, ours, pages)
		adelie_release_near(ADELIE_NEAR_START + page * PAGE_SIZE, 1);
	move(test);
	KUNIT_EXPECT_FALSE(test, am->stalled);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(an_idle_generation_goes_with_the_move),
	KUNIT_CASE(a_call_holds_its_own_generation_alone),
	KUNIT_CASE(calls_may_leave_on_another_cpu),
	KUNIT_CASE(a_late_call_is_sent_on_and_holds_nothing_else),
	KUNIT_CASE(a_transferred_call_holds_the_new_generation),
	KUNIT_CASE(a_module_is_dormant_between_calls),
	KUNIT_CASE(a_call_that_cannot_wait_wakes_the_module_too),
	KUNIT_CASE(a_full_near_range_stalls_a_module_but_lets_it_wake),
	{}
};

static struct kunit_suite suite = {
	.name		= "adelie_counts",
	.init		= set_up,
	.exit		= tear_down,
	.test_cases	= cases,
};
kunit_test_suite(suite);
