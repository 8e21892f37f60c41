// SPDX-License-Identifier: GPL-2.0-only
/* The counts of calls, on a module of one page that nothing runs in. */
#include <kunit/test.h>
#include <linux/mm.h>

#include "../core.h"
#include "../generation.h"
#include "../mapper.h"
#include "../reaper.h"
#include "../trampoline.h"

struct fixture {
	struct module mod;
	struct adelie_module am;
	pte_t pte;
};

static u8 text[PAGE_SIZE] __aligned(PAGE_SIZE);

static int set_up(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);

	if (!f)
		return -ENOMEM;

	f->pte = pfn_pte(PHYS_PFN(__pa_symbol(text)), PAGE_KERNEL_RO);
	f->mod.arch.adelie = &f->am;
	f->mod.mem[MOD_TEXT].base = text;
	f->am.mod = &f->mod;
	f->am.fixed.offset = PAGE_SIZE;
	f->am.segments[MOD_TEXT] = (struct adelie_segment){ (unsigned long)text, 1, &f->pte };
	INIT_LIST_HEAD(&f->am.retired);
	test->priv = &f->am;

	guard(adelie)();
	return adelie_new_generation(&f->am);
}

static void tear_down(struct kunit *test)
{
	struct adelie_module *am = test->priv;

	guard(adelie)();
	if (am && am->generation) {
		adelie_drop_generations(am);
		adelie_reap();
	}
}

static void move(struct kunit *test)
{
	struct adelie_module *am = test->priv;

	KUNIT_EXPECT_EQ(test, adelie_move(&am->mod, 1), 0);
}

/* What the trampoline does on the way in, as if on @cpu */
static struct adelie_generation *enter(struct adelie_module *am, int cpu)
{
	per_cpu_ptr(am->generation->calls, cpu)->entered++;
	return am->generation;
}

/* After the reaper has had its turn */
static bool is_mapped(unsigned long delta)
{
	guard(adelie)();
	adelie_reap();
	return !adelie_is_free((unsigned long)text + delta, 1);
}

static void an_idle_generation_goes_with_the_move(struct kunit *test)
{
	struct adelie_module *am = test->priv;
	const unsigned long delta = am->generation->delta, key = *am->generation->key;

	adelie_count_out(enter(am, 0));
	move(test);
	KUNIT_EXPECT_TRUE(test, list_empty(&am->retired));
	KUNIT_EXPECT_FALSE(test, is_mapped(delta));
	KUNIT_EXPECT_TRUE(test, is_mapped(am->generation->delta));
	KUNIT_EXPECT_NE(test, *am->generation->key, key);
}

static void a_call_holds_its_own_generation_alone(struct kunit *test)
{
	struct adelie_module *am = test->priv;
	struct adelie_generation *gen = enter(am, 0);
	const unsigned long delta = gen->delta;

	for (int i = 0; i < 5; i++)
		move(test);
	KUNIT_EXPECT_TRUE(test, list_is_singular(&am->retired));
	KUNIT_EXPECT_TRUE(test, is_mapped(delta));
	KUNIT_EXPECT_NE(test, am->oldest_retired_at, 0);

	adelie_count_out(gen);
	KUNIT_EXPECT_FALSE(test, is_mapped(delta));
	KUNIT_EXPECT_EQ(test, am->oldest_retired_at, 0);
}

static void calls_may_leave_on_another_cpu(struct kunit *test)
{
	struct adelie_module *am = test->priv;
	struct adelie_generation *gen = am->generation;
	const unsigned long delta = gen->delta;
	int cpu;

	for_each_possible_cpu(cpu)
		enter(am, cpu);
	move(test);

	for_each_possible_cpu(cpu) {
		KUNIT_EXPECT_TRUE(test, is_mapped(delta));
		adelie_count_out(gen);
	}
	KUNIT_EXPECT_FALSE(test, is_mapped(delta));
}

/* A caller was preempted between picking a generation and counting itself in. */
static void a_late_count_on_a_spare_does_no_harm(struct kunit *test)
{
	struct adelie_module *am = test->priv;
	struct adelie_generation *gen = am->generation;

	move(test);
	this_cpu_inc(gen->calls->entered);
	move(test);
	KUNIT_EXPECT_PTR_EQ(test, am->generation, gen);

	move(test);
	adelie_count_out(gen);
	KUNIT_EXPECT_FALSE(test, is_mapped(gen->delta));
	KUNIT_EXPECT_TRUE(test, list_empty(&am->retired));
}

static void a_transferred_call_holds_the_new_generation(struct kunit *test)
{
	struct adelie_module *am = test->priv;
	struct adelie_frame frame = { .generation = enter(am, 0) };
	unsigned long delta = frame.generation->delta;

	move(test);
	scoped_guard(adelie)
		adelie_transfer_call(&frame);
	KUNIT_EXPECT_PTR_EQ(test, frame.generation, am->generation);
	KUNIT_EXPECT_FALSE(test, is_mapped(delta));

	delta = frame.generation->delta;
	move(test);
	KUNIT_EXPECT_TRUE(test, is_mapped(delta));
	adelie_count_out(frame.generation);
	KUNIT_EXPECT_FALSE(test, is_mapped(delta));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(an_idle_generation_goes_with_the_move),
	KUNIT_CASE(a_call_holds_its_own_generation_alone),
	KUNIT_CASE(calls_may_leave_on_another_cpu),
	KUNIT_CASE(a_late_count_on_a_spare_does_no_harm),
	KUNIT_CASE(a_transferred_call_holds_the_new_generation),
	{}
};

static struct kunit_suite suite = {
	.name		= "adelie_counts",
	.init		= set_up,
	.exit		= tear_down,
	.test_cases	= cases,
};
kunit_test_suite(suite);
