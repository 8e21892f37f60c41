// SPDX-License-Identifier: GPL-2.0-only
/*
 * A module that nobody has called for a period is not mapped at all. The next
 * call maps it, whatever its context, and hands it back to the mover.
 *
 * That call needs no memory and no lock, because a generation has been set aside.
 * A call on another CPU waits for it. One that has interrupted it cannot, and
 * takes a second generation. Whichever is ready first becomes the way in.
 * There is no third, so nothing on the way there may have a kprobe.
 *
 * The near range can be too full for a draw to succeed, and the call cannot fail.
 * So there each of the two holds a place, as its last resort.
 *
 * Waking runs with interrupts off, so a barrier waits for it. One lies between any
 * two times that a module is dormant, and no call mistakes the second for the first.
 */
#include <linux/kprobes.h>
#include <linux/random.h>

#include <asm/adelie_return.h>
#include <asm/archrandom.h>
#include <asm/msr.h>

#include "cover.h"
#include "dormancy.h"
#include "generation.h"
#include "near.h"
#include "place.h"
#include "wakeup.h"

#define MAX_NEAR_DRAWS	256

static LLIST_HEAD(woken);
DEFINE_PER_CPU(unsigned int, adelie_waking);

/* Under FLARE a new alias needs a flush of every CPU, which not every caller can make. */
bool adelie_can_be_dormant(void)
{
	return !flare_enabled && static_cpu_has(X86_FEATURE_RDRAND);
}

static nokprobe_inline void give_up_last_resort(unsigned int number)
{
	if (adelie_near)
		adelie_release_place(number);
}

/* For the spares that will be set aside */
static bool hold_last_resorts(struct adelie_module *am)
{
	struct adelie_generation *gen = list_first_entry(&am->spares, typeof(*gen), node);
	unsigned int numbers[ARRAY_SIZE(am->set_aside)];
	unsigned long delta;

	for (int i = 0; adelie_near && i < ARRAY_SIZE(numbers); i++) {
		numbers[i] = adelie_number(gen, adelie_route_number(am));
		if (!adelie_draw_place(numbers[i], &delta)) {
			while (i--)
				give_up_last_resort(numbers[i]);
			return false;
		}
		scoped_guard(adelie_vault)
			adelie_window->deltas[numbers[i]] = delta;
		gen = list_next_entry(gen, node);
	}
	return true;
}

/*
 * Returns 0 if @am is dormant now. Otherwise it stays awake: for want of memory
 * or room, or, if the result is positive, until a flush has come after its new spares.
 */
int adelie_make_dormant(struct adelie_module *am, ktime_t now)
{
	const unsigned int route = adelie_route_number(am), old = adelie_current(am);
	const int added = adelie_add_spares(am, ARRAY_SIZE(am->set_aside));

	if (added)
		return added;
	if (!hold_last_resorts(am))
		return -ENOSPC;

	for (int i = 0; i < ARRAY_SIZE(am->set_aside); i++) {
		struct adelie_generation *gen = adelie_take_spare(am);

		gen->seeds[0] = get_random_u64();
		gen->seeds[1] = get_random_u64();
		/* A call that takes it must find its seeds. */
		smp_store_release(&am->set_aside[i], gen);
	}

	scoped_guard(adelie_vault) {
		/* A call that finds the module dormant must find what was set aside. */
		smp_store_release(&adelie_window->routes[route].way, old | WAY_DORMANT);
		/* One that finds the generation closed must find it dormant. */
		smp_store_release(&adelie_window->limits[old], LIMIT_CLOSED);
	}
	adelie_retire(am->generation, now);
	am->generation = NULL;
	adelie_totals.dormant++;
	return 0;
}

/*
 * The kernel's generator takes locks. The CPU's has nothing that could have been
 * read beforehand, and the seed is for one that is faulty.
 */
static nokprobe_inline u64 draw(u64 *seed)
{
	unsigned long fresh;

	if (!rdrand_long(&fresh))
		fresh = rdtsc();
	*seed = *seed * GOLDEN_RATIO_64 + 1;
	return fresh ^ *seed ^ *seed >> 32;
}

static nokprobe_inline unsigned long find_place(struct adelie_generation *gen, unsigned int number)
{
	unsigned long delta;

	for (int draws = 0; !adelie_near || draws < MAX_NEAR_DRAWS; draws++) {
		if (adelie_take_place(number, draw(&gen->seeds[0]), &delta)) {
			give_up_last_resort(number);
			return delta;
		}
	}
	return adelie_vault.deltas[number];
}

static nokprobe_inline void wake_with(struct adelie_generation *gen, unsigned int route, u32 way)
{
	const unsigned int number = adelie_number(gen, route);
	const unsigned long delta = find_place(gen, number);

	adelie_map_place(number, delta);

	scoped_guard(adelie_vault) {
		adelie_window->deltas[number] = delta;
		*adelie_window_key(number) = adelie_make_key(draw(&gen->seeds[1]));
		/* A call that finds the generation open must see its delta, its key and its pages. */
		smp_store_release(&adelie_window->limits[number], adelie_vault.routes[route].limit);

		if (try_cmpxchg(&adelie_window->routes[route].way, &way, number))
			WRITE_ONCE(gen->module->moves, gen->module->moves + 1);
		else
			WRITE_ONCE(adelie_window->limits[number], LIMIT_CLOSED);
	}
	llist_add(&gen->woken_node, &woken);
}

static nokprobe_inline struct adelie_generation *take(struct adelie_generation **place)
{
	return READ_ONCE(*place) ? xchg(place, NULL) : NULL;
}

/* The number of the generation that calls enter, after mapping one if need be */
unsigned int adelie_wake(unsigned int number)
{
	const struct adelie_route *route = &adelie_vault.routes[number];
	struct adelie_generation *gen = NULL;
	unsigned long flags;
	bool hurried;
	u32 way;

	way = READ_ONCE(route->way);
	if (!(way & WAY_DORMANT))
		return way;

	flags = arch_local_irq_save();
	/* A panic may have stopped the CPU that would be waited for. */
	hurried = raw_cpu_inc_return(adelie_waking) > 1 || oops_in_progress;

	while ((way = READ_ONCE(route->way)) & WAY_DORMANT) {
		gen = take(&route->module->set_aside[0]);
		if (!gen && hurried)
			gen = take(&route->module->set_aside[1]);
		if (gen)
			wake_with(gen, number, way);
		else
			cpu_relax();
	}

	raw_cpu_dec(adelie_waking);
	if (gen)
		adelie_announce_work();
	arch_local_irq_restore(flags);
	return way;
}
NOKPROBE_SYMBOL(adelie_wake);

/* A call has counted itself into *@generation, and found it closed. */
asmlinkage void adelie_reroute(unsigned long *generation)
{
	const unsigned int closed = *generation % ADELIE_MAX_GENERATIONS;

	adelie_count_back(closed);
	*generation = adelie_wake(adelie_vault.owners[closed]);
	adelie_count_in(*generation);
}
NOKPROBE_SYMBOL(adelie_reroute);

/* As if it had been called */
void adelie_use(const struct adelie_module *am)
{
	this_cpu_add(adelie_calls[adelie_wake(adelie_route_number(am))], CALL_USES);
}

bool adelie_some_have_woken(void)
{
	return !llist_empty(&woken);
}

/* Put the modules that calls have mapped back on the list @awake. */
void adelie_adopt_woken(struct list_head *awake)
{
	struct adelie_generation *gen, *next, *spare;

	if (!adelie_some_have_woken())
		return;

	llist_for_each_entry_safe(gen, next, llist_del_all(&woken), woken_node) {
		struct adelie_module *am = gen->module;

		adelie_totals.mappings++;
		if (adelie_number(gen, adelie_route_number(am)) != adelie_current(am)) {
			adelie_retire(gen, ktime_get());
			continue;
		}

		for (int i = 0; i < ARRAY_SIZE(am->set_aside); i++) {
			spare = xchg(&am->set_aside[i], NULL);
			if (!spare)
				continue;
			give_up_last_resort(adelie_number(spare, adelie_route_number(am)));
			list_add(&spare->node, &am->spares);
		}
		/* So that it moves before it is dormant again, as the top of this file needs */
		gen->count--;
		am->generation = gen;
		list_add_tail(&am->awake_node, awake);
		adelie_totals.dormant--;
		adelie_totals.wakings++;
	}
	/* The mover may have looked at both lists in between. */
	adelie_announce_work();
}
