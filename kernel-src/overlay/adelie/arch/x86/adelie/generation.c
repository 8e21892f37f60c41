// SPDX-License-Identifier: GPL-2.0-only
/*
 * Generations: publishing an alias, retiring it, and removing it when its last
 * call has left.
 *
 * The trampoline and the mover agree without a lock:
 *
 *	call				move
 *	  n = route->way		  limits[new] = open
 *	  calls[n]++			  route->way = new
 *	  if (limits[n] is closed)	  limits[old] = closed
 *	    count back, start again	  adelie_barrier()
 *	  run				  if (sum of calls[old] == 0)
 *	  calls[n]--			    unmap old, and flush
 *
 * The counts are per-CPU, and a call has no barrier of its own. The mover's acts
 * as one at some point of each call. If that is after the count, the mover sees
 * it, and otherwise the call sees that the generation is closed. Each generation
 * has its own counts: a call that sleeps holds up its own mapping, and no other.
 *
 * After the barrier the counts only fall, apart from those of calls that are
 * late. Such a call may count back on another CPU, and a sum could see only that.
 * So counting back is apart, and is read first.
 *
 * A caller can be preempted for any time just before it counts itself in. So a
 * generation stays with its module, and its counts are never reset.
 */
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include <asm/adelie.h>
#include <asm/adelie_return.h>

#include "cover.h"
#include "cpus.h"
#include "draw.h"
#include "generation.h"
#include "mapper.h"
#include "near.h"
#include "place.h"

static_assert(offsetof(struct adelie_frame, stack) == sizeof(struct adelie_frame) + FRAME_stack);
static_assert(offsetof(struct adelie_frame, generation) ==
	      sizeof(struct adelie_frame) + FRAME_generation);

/* A module that has more than its usual generations leaves this many numbers to the others. */
#define USUAL_GENERATIONS	4
#define RESERVED_NUMBERS	(ADELIE_MAX_GENERATIONS / 4)
#define MOST_NEAR_GENERATIONS	256

DEFINE_PER_CPU(u64[ADELIE_MAX_GENERATIONS], adelie_calls);
static atomic_t counted_back[ADELIE_MAX_GENERATIONS];

/* Oldest first */
static LIST_HEAD(retired);
static LIST_HEAD(unflushed);

void adelie_count_in(unsigned int number)
{
	this_cpu_add(adelie_calls[number], CALL_ENTERS);
}

void adelie_count_out(unsigned int number)
{
	this_cpu_dec(adelie_calls[number]);
}

void adelie_count_back(unsigned int number)
{
	/* Whoever sees this sees the count that it undoes. */
	smp_mb__before_atomic();
	atomic_inc(&counted_back[number]);
}

static u64 sum_counts(unsigned int number)
{
	/* Before the counts, as the top of this file explains */
	u64 sum = -(u64)(u32)atomic_read_acquire(&counted_back[number]);
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu(adelie_calls, cpu)[number]);
	return sum;
}

static bool is_idle(u64 sum)
{
	return !(sum % CALL_USES);
}

/* The number of @gen. Both lie in writable memory, so the vault has the last word. */
unsigned int adelie_number(const struct adelie_generation *gen, unsigned int route)
{
	const unsigned int number = READ_ONCE(gen->number) % ADELIE_MAX_GENERATIONS;

	if (unlikely(!route || adelie_vault.owners[number] != route))
		panic("adelie: the record of a generation is damaged\n");
	return number;
}
NOKPROBE_SYMBOL(adelie_number);

static unsigned int number_of(const struct adelie_generation *gen)
{
	return adelie_number(gen, adelie_route_number(gen->module));
}

bool adelie_was_used(const struct adelie_generation *gen)
{
	return sum_counts(number_of(gen)) != gen->count;
}

/* Calls that hold one module's generations up must not crowd the others out. */
static bool has_its_share_of_near_range(const struct adelie_module *am)
{
	const u64 text = (u64)adelie_route(am)->segments[MOD_TEXT].pages * PAGE_SIZE;

	return am->generations >= MOST_NEAR_GENERATIONS || am->generations * text > ADELIE_NEAR_SIZE / 8;
}

/* One that no call is on its way out of, or 0 */
static unsigned int free_number(const struct adelie_module *am)
{
	const unsigned int reserved = am->generations < USUAL_GENERATIONS ? 0 : RESERVED_NUMBERS;

	if (reserved && adelie_near && has_its_share_of_near_range(am))
		return 0;

	for (unsigned int number = 1; number < ADELIE_MAX_GENERATIONS - reserved; number++) {
		if (!adelie_vault.owners[number] && is_idle(sum_counts(number)))
			return number;
	}
	return 0;
}

/* A generation with a number, and no pages yet */
static int add_bare(struct adelie_module *am)
{
	const unsigned int number = free_number(am);
	struct adelie_generation *gen = number ? kzalloc(sizeof(*gen), GFP_KERNEL) : NULL;

	if (!gen)
		return -ENOMEM;

	scoped_guard(adelie_vault)
		adelie_window->owners[number] = adelie_route_number(am);
	gen->number = number;
	gen->module = am;
	gen->count = sum_counts(number);
	list_add(&gen->node, &am->bare);
	am->generations++;
	return 0;
}

/* A flush has to come before its first use, for the key's place in the direct map. */
static int add_spare(struct adelie_module *am)
{
	struct adelie_generation *gen;

	if (list_empty(&am->bare) && add_bare(am))
		return -ENOMEM;
	gen = list_first_entry(&am->bare, typeof(*gen), node);
	if (adelie_alloc_own_pages(adelie_number(gen, adelie_route_number(am))))
		return -ENOMEM;

	list_move_tail(&gen->node, &am->spares);
	return 0;
}

/* See that @am has @count spares. Returns how many it added, for the caller to flush, or an error. */
int adelie_add_spares(struct adelie_module *am, unsigned int count)
{
	struct list_head *spare;
	int added = 0;

	list_for_each(spare, &am->spares) {
		if (!--count)
			return 0;
	}
	while (added < count && !add_spare(am))
		added++;
	if (added == count)
		return added;
	if (added)
		adelie_flush();
	return -ENOMEM;
}

struct adelie_generation *adelie_take_spare(struct adelie_module *am)
{
	struct adelie_generation *gen = list_first_entry(&am->spares, typeof(*gen), node);

	list_del(&gen->node);
	return gen;
}

static void publish_oldest(struct adelie_module *am)
{
	struct adelie_generation *oldest;

	oldest = list_first_entry_or_null(&am->retired, struct adelie_generation, node);
	WRITE_ONCE(am->oldest_retired_at, oldest ? oldest->retired_at : 0);
}

/* It is mapped, and has been closed. */
void adelie_retire(struct adelie_generation *gen, ktime_t now)
{
	gen->retired_at = now;
	gen->fenced = false;
	list_add_tail(&gen->node, &gen->module->retired);
	list_add_tail(&gen->age_node, &retired);
	publish_oldest(gen->module);
	adelie_totals.retired++;
}

/*
 * Map @am at a new address, under a new key. Returns an error, or whether a flush
 * has to come before adelie_publish_generation().
 */
int adelie_prepare_generation(struct adelie_module *am)
{
	unsigned long delta, key;
	unsigned int number;
	int added;

	lockdep_assert_held(&adelie_lock);

	/* There is nearly always a spare, and tests need this to fail regardless. */
	added = adelie_should_fail() ? -ENOMEM : adelie_add_spares(am, 1);
	if (added < 0)
		return added;

	am->next = adelie_take_spare(am);
	number = adelie_number(am->next, adelie_route_number(am));
	if (!adelie_draw_place(number, &delta)) {
		list_add(&am->next->node, &am->spares);
		am->next = NULL;
		if (added)
			adelie_flush();
		return -ENOSPC;
	}
	adelie_map_place(number, delta);
	key = adelie_make_key(adelie_draw());

	scoped_guard(adelie_vault) {
		adelie_window->deltas[number] = delta;
		*adelie_window_key(number) = key;
	}
	adelie_totals.mappings++;
	return added || flare_enabled;
}

/* Send new calls to the generation that was prepared, and retire the old one. The vault is open. */
void adelie_publish_generation(struct adelie_module *am, ktime_t now)
{
	const unsigned int route = adelie_route_number(am);
	const unsigned int old = adelie_current(am), new = adelie_number(am->next, route);

	/* A call that finds the generation open must see its delta, its key and its pages. */
	smp_store_release(&adelie_window->limits[new], adelie_vault.routes[route].limit);
	/* One that finds the old one closed must find the way to the new one. */
	smp_store_release(&adelie_window->routes[route].way, new);
	/* As above */
	smp_store_release(&adelie_window->limits[old], LIMIT_CLOSED);

	if (am->generation)
		adelie_retire(am->generation, now);
	am->generation = am->next;
	am->next = NULL;
}

int adelie_first_generation(struct adelie_module *am)
{
	int err = adelie_prepare_generation(am);

	if (err < 0)
		return err;
	adelie_flush();

	guard(adelie_vault)();
	adelie_publish_generation(am, 0);
	return 0;
}

/* There has been a barrier since each retirement. */
void adelie_fence_generations(void)
{
	struct adelie_generation *gen;

	list_for_each_entry_reverse(gen, &retired, age_node) {
		if (gen->fenced)
			break;
		gen->fenced = true;
	}
}

static void unmap_retired(struct adelie_generation *gen)
{
	adelie_unmap_place(number_of(gen));
	list_del(&gen->node);
	list_move_tail(&gen->age_node, &unflushed);
	publish_oldest(gen->module);
	adelie_totals.mappings--;
	adelie_totals.freed++;
}

/*
 * Remove every retired generation that no call is in. This needs init_mm's lock.
 * Returns whether there was one, and then adelie_recycle_generations() follows the flush.
 */
bool adelie_unmap_idle_generations(void)
{
	struct adelie_generation *gen, *next;

	list_for_each_entry_safe(gen, next, &retired, age_node) {
		if (!gen->fenced)
			break;
		gen->count = sum_counts(number_of(gen));
		if (is_idle(gen->count))
			unmap_retired(gen);
	}
	return !list_empty(&unflushed);
}

void adelie_recycle_generations(void)
{
	struct adelie_generation *gen;

	list_for_each_entry(gen, &unflushed, age_node) {
		adelie_release_place(number_of(gen));
		list_add(&gen->node, &gen->module->spares);
	}
	INIT_LIST_HEAD(&unflushed);
}

/* After a flush of every CPU. They keep their numbers, for the sake of late calls. */
void adelie_strip_spares(struct adelie_module *am)
{
	struct adelie_generation *gen;

	list_for_each_entry(gen, &am->spares, node)
		adelie_free_own_pages(number_of(gen));
	list_splice_init(&am->spares, &am->bare);
}

static void free_bare(struct adelie_generation *gen)
{
	const unsigned int number = number_of(gen);

	scoped_guard(adelie_vault) {
		adelie_window->limits[number] = LIMIT_CLOSED;
		adelie_window->deltas[number] = 0;
		adelie_window->owners[number] = 0;
	}
	kfree(gen);
}

/*
 * The module's pages are about to be freed, so its aliases go now, idle or not.
 * A call may still be on its way out through the trampoline, which is outside the
 * module. Its count keeps the number from the next module until that is over.
 */
void adelie_drop_generations(struct adelie_module *am)
{
	struct adelie_generation *gen, *next;

	lockdep_assert_held(&adelie_lock);

	if (am->generation) {
		adelie_retire(am->generation, 0);
		/* No move has replaced this one. */
		adelie_totals.retired--;
		adelie_totals.freed--;
	}
	mmap_read_lock(&init_mm);
	list_for_each_entry_safe(gen, next, &am->retired, node)
		unmap_retired(gen);
	mmap_read_unlock(&init_mm);

	adelie_flush_idle_cpus_too();
	adelie_recycle_generations();
	adelie_strip_spares(am);
	list_for_each_entry_safe(gen, next, &am->bare, node)
		free_bare(gen);
}

/* When the oldest retired generation that is still mapped was retired, or 0 */
ktime_t adelie_oldest_retirement(void)
{
	if (list_empty(&retired))
		return 0;
	return list_first_entry(&retired, struct adelie_generation, age_node)->retired_at;
}

/* Count the call in @frame, whose task cannot run, over to its module's current generation. */
void adelie_transfer_call(struct adelie_frame *frame)
{
	const unsigned int old = frame->generation % ADELIE_MAX_GENERATIONS;

	frame->generation = (u16)READ_ONCE(adelie_vault.routes[adelie_vault.owners[old]].way);
	adelie_count_in(frame->generation);
	adelie_count_out(old);
}
