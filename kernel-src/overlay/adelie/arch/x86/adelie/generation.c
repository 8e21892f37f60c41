// SPDX-License-Identifier: GPL-2.0-only
/*
 * Generations: placing an alias, retiring it, and removing it when its last
 * call has left.
 *
 * The trampoline and the mover agree without a lock:
 *
 *	call in				move
 *	  gen = am->generation		  am->generation = new
 *	  gen->calls.entered++		  gen->retired = true
 *	  MB				  MB
 *	  if (am->generation != gen)	  if (entered == left)
 *	    call out, and start again	    unmap gen
 *
 *	call out
 *	  gen->calls.left++
 *	  MB
 *	  if (gen->retired)
 *	    have the reaper look at gen
 *
 * On the way in, either the mover sees the call or the call sees the move. On
 * the way out, either the mover sees that the call has left or the call sees
 * that somebody is waiting. The barriers on the left are locked increments of
 * per-CPU counters, so calls share no cache line that they write, and a move
 * needs no grace period. Each generation has its own counters: a call that
 * sleeps holds up its own mapping, and no other. It costs later moves nothing,
 * because a generation is only looked at when it retires and when a call leaves.
 *
 * A caller can be preempted for any time just before it counts itself in. So a
 * struct adelie_generation is never freed, only reused, and its counters are
 * never reset. A late count on a reused one is undone by the second look.
 */
#include <linux/percpu.h>
#include <linux/random.h>
#include <linux/slab.h>

#include <asm/adelie.h>
#include <asm/adelie_return.h>

#include "core.h"
#include "cover.h"
#include "generation.h"
#include "mapper.h"
#include "stack.h"
#include "trampoline.h"
#include "wakeup.h"

static_assert(offsetof(struct adelie_entry, module) == ENTRY_module);
static_assert(offsetof(struct adelie_entry, function) == ENTRY_function);
static_assert(offsetof(struct adelie_entry, stack_words) == ENTRY_stack_words);
static_assert(offsetof(struct adelie_module, generation) == MODULE_generation);
static_assert(offsetof(struct adelie_module, stack_limit) == MODULE_stack_limit);
static_assert(offsetof(struct adelie_generation, calls) == GENERATION_calls);
static_assert(offsetof(struct adelie_generation, delta) == GENERATION_delta);
static_assert(offsetof(struct adelie_generation, retired) == GENERATION_retired);
static_assert(offsetof(struct adelie_generation, module) == GENERATION_module);
static_assert(offsetof(struct adelie_calls, entered) == CALLS_entered);
static_assert(offsetof(struct adelie_calls, left) == CALLS_left);
static_assert(offsetof(struct adelie_stack, top) == STACK_top);
static_assert(offsetof(struct adelie_stack, link) == STACK_link);
static_assert(offsetof(struct adelie_frame, stack) == sizeof(struct adelie_frame) + FRAME_stack);
static_assert(offsetof(struct adelie_frame, generation) ==
	      sizeof(struct adelie_frame) + FRAME_generation);

/* Generations that may have become idle */
static LLIST_HEAD(suspects);
static LIST_HEAD(spare_generations);
/* The retired generations of all modules, oldest first */
static LIST_HEAD(by_age);

/* A spare generation, which stays on the list until the caller has mapped it */
static struct adelie_generation *peek_spare(void)
{
	struct adelie_generation *gen;

	if (!list_empty(&spare_generations))
		return list_first_entry(&spare_generations, struct adelie_generation, node);

	gen = kzalloc(sizeof(*gen), GFP_KERNEL);
	if (!gen)
		return NULL;
	gen->calls = alloc_percpu(struct adelie_calls);
	gen->key = (unsigned long *)get_zeroed_page(GFP_KERNEL);
	if (!gen->calls || !gen->key) {
		free_percpu(gen->calls);
		free_page((unsigned long)gen->key);
		kfree(gen);
		return NULL;
	}
	list_add(&gen->node, &spare_generations);
	return gen;
}

static bool has_room(unsigned long addr, unsigned int pages, bool code)
{
	return addr - ADELIE_RANGE_START <= ADELIE_RANGE_SIZE - pages * PAGE_SIZE &&
	       flare_in_stripe(addr, pages * PAGE_SIZE, code) && adelie_is_free(addr, pages);
}

static bool fits(const struct adelie_module *am, unsigned long delta)
{
	for_each_mod_mem_type(type) {
		const struct adelie_segment *seg = &am->segments[type];

		if (seg->pages &&
		    !has_room(seg->home + delta, seg->pages, mod_mem_type_is_text(type)))
			return false;
	}
	return has_room(adelie_key_home(am) + delta, 1, false);
}

/*
 * Put the text at a uniformly random page, among those where the whole module
 * fits. The range is so empty that a second draw is rare, but for FLARE, whose
 * stripes turn down every other one.
 */
static unsigned long random_delta(const struct adelie_module *am)
{
	unsigned long delta;

	do {
		unsigned long offset = get_random_u64() & (ADELIE_RANGE_SIZE - 1) & PAGE_MASK;

		delta = ADELIE_RANGE_START + offset - am->segments[MOD_TEXT].home;
	} while (!fits(am, delta));

	return delta;
}

static void unmap_alias(const struct adelie_module *am, unsigned long delta)
{
	adelie_unmap(adelie_key_home(am) + delta, 1);
	for_each_mod_mem_type(type)
		adelie_unmap(am->segments[type].home + delta, am->segments[type].pages);
}

static int map_alias(const struct adelie_module *am, unsigned long delta, unsigned long *key)
{
	pte_t key_pte = pfn_pte(PHYS_PFN(__pa(key)), PAGE_KERNEL_RO);
	int err = adelie_map(adelie_key_home(am) + delta, &key_pte, 1, GFP_KERNEL);

	for_each_mod_mem_type(type) {
		const struct adelie_segment *seg = &am->segments[type];

		err = err ?: adelie_map(seg->home + delta, seg->ptes, seg->pages, GFP_KERNEL);
	}
	if (err)
		unmap_alias(am, delta);
	return err;
}

/* Works in any context. The xchg() pairs with the one that clears the flag. */
static void suspect(struct adelie_generation *gen)
{
	if (!xchg(&gen->suspected, 1))
		llist_add(&gen->suspect_node, &suspects);
}

static void publish_oldest(struct adelie_module *am)
{
	struct adelie_generation *oldest;

	oldest = list_first_entry_or_null(&am->retired, struct adelie_generation, node);
	WRITE_ONCE(am->oldest_retired_at, oldest ? oldest->retired_at : 0);
}

static void retire(struct adelie_generation *gen)
{
	WRITE_ONCE(gen->retired, true);
	gen->retired_at = ktime_get();
	list_add_tail(&gen->node, &gen->module->retired);
	list_add_tail(&gen->age_node, &by_age);
	publish_oldest(gen->module);
	suspect(gen);
}

/* Map @am at a new address. The caller flushes, after a failure too, and then publishes it. */
int adelie_prepare_generation(struct adelie_module *am)
{
	struct adelie_generation *gen;
	unsigned long delta;
	int err;

	lockdep_assert_held(&adelie_lock);

	if (am->next)
		return 0;

	gen = peek_spare();
	delta = random_delta(am);
	err = gen ? map_alias(am, delta, gen->key) : -ENOMEM;
	if (err)
		return err;

	list_del(&gen->node);
	gen->module = am;
	gen->delta = delta;
	*gen->key = adelie_make_key(get_random_u64());
	adelie_totals.mappings++;
	am->next = gen;
	return 0;
}

/* Send new calls to the generation that was prepared, and retire the old one. */
void adelie_publish_generation(struct adelie_module *am)
{
	struct adelie_generation *old = am->generation;

	/* A call that sees the generation must see its delta, its key and its pages. */
	smp_store_release(&am->generation, am->next);
	am->next = NULL;

	if (old) {
		retire(old);
		adelie_totals.retired++;
	}
}

int adelie_new_generation(struct adelie_module *am)
{
	int err = adelie_prepare_generation(am);

	adelie_flush();
	if (!err)
		adelie_publish_generation(am);
	return err;
}

/* Of a retired generation. The caller flushes. */
static void unmap_generation(struct adelie_generation *gen)
{
	unmap_alias(gen->module, gen->delta);
	list_del(&gen->node);
	list_del(&gen->age_node);
	publish_oldest(gen->module);
	gen->module = NULL;
	adelie_totals.mappings--;
}

static bool is_idle(const struct adelie_generation *gen)
{
	unsigned long entered = 0, left = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		left += READ_ONCE(per_cpu_ptr(gen->calls, cpu)->left);

	/*
	 * Read the exits first, so that each one counted has its entry counted
	 * too. The other order lets a short call cancel out a long one.
	 */
	smp_rmb();

	for_each_possible_cpu(cpu)
		entered += READ_ONCE(per_cpu_ptr(gen->calls, cpu)->entered);

	return entered == left;
}

/* Remove every retired generation that no call is in. The caller flushes. */
void adelie_unmap_idle_generations(void)
{
	struct adelie_generation *gen, *next;

	llist_for_each_entry_safe(gen, next, llist_del_all(&suspects), suspect_node) {
		/*
		 * The mover's MB in the diagram above. A call that found the
		 * flag set has been counted out by now, and a later one sets it
		 * again.
		 */
		xchg(&gen->suspected, 0);

		if (!gen->retired || !is_idle(gen))
			continue;
		if (gen->module) {
			unmap_generation(gen);
			adelie_totals.freed++;
		}
		WRITE_ONCE(gen->retired, false);
		list_add(&gen->node, &spare_generations);
	}
}

/*
 * The module's pages are about to be freed, so its aliases go now, idle or
 * not. A call may still be on its way out through the trampoline, which is
 * outside the module: the reaper takes the structures when that is over.
 * adelie_reap() follows.
 */
void adelie_drop_generations(struct adelie_module *am)
{
	struct adelie_generation *gen, *next;

	lockdep_assert_held(&adelie_lock);

	list_for_each_entry_safe(gen, next, &am->retired, node) {
		unmap_generation(gen);
		adelie_totals.freed++;
	}
	retire(am->generation);
	unmap_generation(am->generation);
	adelie_flush();
}

/* When the oldest retired generation that is still mapped was retired, or 0 */
ktime_t adelie_oldest_retirement(void)
{
	if (list_empty(&by_age))
		return 0;
	return list_first_entry(&by_age, struct adelie_generation, age_node)->retired_at;
}

/* Count the call in @frame, whose task cannot run, over to the current generation. */
void adelie_transfer_call(struct adelie_frame *frame)
{
	struct adelie_generation *old = frame->generation;

	frame->generation = old->module->generation;
	this_cpu_inc(frame->generation->calls->entered);
	this_cpu_inc(old->calls->left);
	suspect(old);
}

/* A call has left a retired generation. Its @stack, if any, has seen a move too. */
asmlinkage void adelie_left_retired(struct adelie_generation *gen, struct adelie_stack *stack)
{
	suspect(gen);
	adelie_retire_stack(stack);
	adelie_wake_reaper();
}

/* The trampoline's way out, for a call that will not take it */
void adelie_count_out(struct adelie_generation *gen)
{
	this_cpu_inc(gen->calls->left);
	/* The MB of "call out" in the diagram above */
	smp_mb();
	if (READ_ONCE(gen->retired))
		adelie_left_retired(gen, NULL);
}
