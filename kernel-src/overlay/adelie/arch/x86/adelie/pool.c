// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which stack a call gets.
 *
 * A call switches if its stack pointer is below the range, as it is on the
 * stacks of tasks and interrupts. So one comparison also keeps a nested call on
 * the pooled stack that it is on, and an NMI on its own.
 *
 * Only its own CPU writes to a pool's slot, so one instruction is atomic enough.
 * The trampoline takes the stack by adding STACK_HANDLES, which carries only for
 * a ticket, and leaves the handle. It puts the stack back if that handle is still
 * there. Otherwise it comes here, where interrupts are off.
 *
 * In each round every CPU gives its used stacks up. The mover does that for one
 * that is idle, and then leaves POOL_TAKEN for it to find before its next call.
 * A stack that is busy during a round is retired when its call ends.
 *
 * Calls that end on another CPU than they began on empty one pool and overfill
 * another. What does not fit is surplus, and refills the pools until the next
 * round. So such calls cost no flush, and no more memory than they hold at once.
 */
#include <linux/irq_work.h>
#include <linux/kprobes.h>
#include <linux/workqueue.h>

#include "core.h"
#include "pool.h"
#include "wakeup.h"

/* No call ever leaves this in a slot. */
#define SLOT_EMPTY	1
#define MAX_USED	16
/* A call asks for more when it leaves this many fresh ones. */
#define FRESH_LOW	4

static_assert(offsetof(struct adelie_pool, slot) == 0);

DEFINE_PER_CPU_ALIGNED(struct adelie_pool, adelie_pool) = { .slot = SLOT_EMPTY };

static LLIST_HEAD(surplus);
static atomic_long_t missed;

static struct cpumask short_of_stacks;

/* Written under adelie_lock */
static bool wanted;
static struct cpumask given_surplus;

static __always_inline void retire_used(long slot, struct llist_node *used)
{
	if (slot < 0)
		adelie_retire_stack(adelie_stack_of(slot));

	for (int i = 0; used && i < MAX_USED; i++) {
		struct adelie_stack *stack = adelie_stack_at(used);

		used = stack->node.next;
		adelie_retire_stack(stack);
	}
}

noinstr void adelie_give_up_used_stacks(struct adelie_pool *pool, unsigned long round)
{
	if (!(raw_xchg(&pool->round, round) & POOL_TAKEN))
		retire_used(pool->slot, pool->used);
	if (pool->slot != SLOT_EMPTY)
		WRITE_ONCE(pool->last_call, round);

	WRITE_ONCE(pool->slot, SLOT_EMPTY);
	WRITE_ONCE(pool->used, NULL);
	pool->nr_used = 0;
}

/*
 * @cpu has been seen idle since @round was announced, so it either has given its
 * stacks up or will do so before it touches them. Returns false if it is at that now.
 */
bool adelie_take_used_stacks(int cpu, unsigned long round)
{
	struct adelie_pool *pool = per_cpu_ptr(&adelie_pool, cpu);
	/* The slot and the list belong to this round, if the exchange still finds it. */
	unsigned long last = smp_load_acquire(&pool->round);
	struct llist_node *used = READ_ONCE(pool->used);
	long slot = READ_ONCE(pool->slot);

	if (last == round || last & POOL_TAKEN || slot == SLOT_EMPTY)
		return true;
	if (!try_cmpxchg(&pool->round, &last, last | POOL_TAKEN))
		return false;

	retire_used(slot, used);
	WRITE_ONCE(pool->last_call, round);
	return true;
}

static void fill_pool(int cpu)
{
	struct adelie_stack **fresh = per_cpu_ptr(&adelie_pool, cpu)->fresh;

	for (int i = 0; i < ADELIE_FRESH_STACKS; i++) {
		struct adelie_stack *stack;

		if (READ_ONCE(fresh[i]))
			continue;

		stack = adelie_stack_at(llist_del_first(&surplus));
		if (stack)
			__cpumask_set_cpu(cpu, &given_surplus);
		else
			stack = adelie_make_stack(cpu_to_mem(cpu));
		if (!stack)
			return;

		/* Nobody else writes to an entry that is empty. */
		smp_store_release(&fresh[i], stack);
	}
}

static void drain_pool(int cpu, bool only_used)
{
	struct adelie_stack **fresh = per_cpu_ptr(&adelie_pool, cpu)->fresh;

	for (int i = 0; i < ADELIE_FRESH_STACKS; i++) {
		struct adelie_stack *stack = adelie_stack_at(READ_ONCE(fresh[i]));

		if (stack && (!only_used || READ_ONCE(stack->link)) && xchg(&fresh[i], NULL))
			adelie_retire_stack(stack);
	}
}

static void retire_surplus(void)
{
	while (!llist_empty(&surplus))
		adelie_retire_stack(adelie_stack_at(llist_del_first(&surplus)));
}

static void refill_fn(struct work_struct *work)
{
	int cpu;

	guard(adelie)();
	for_each_cpu(cpu, &short_of_stacks) {
		cpumask_clear_cpu(cpu, &short_of_stacks);
		if (wanted)
			fill_pool(cpu);
	}
}

static DECLARE_WORK(refill, refill_fn);

static void refill_irq_fn(struct irq_work *work)
{
	queue_work(system_highpri_wq, &refill);
}

/* A call can begin in an NMI, or under the locks that queueing work takes. */
static DEFINE_PER_CPU(struct irq_work, refill_irq) = IRQ_WORK_INIT(refill_irq_fn);

/* They are taken from the end, and refilled from the start. *@left is how many may remain. */
static nokprobe_inline struct adelie_stack *take_fresh(struct adelie_pool *pool, int *left)
{
	struct adelie_stack *stack = NULL;

	while (*left && !stack) {
		if (READ_ONCE(pool->fresh[--*left]))
			stack = adelie_stack_at(xchg(&pool->fresh[*left], NULL));
	}
	if (stack && !stack->link)
		stack->round = pool->round;
	return stack;
}

/* The slot was empty. *@ticket becomes 0 if the whole pool is. */
asmlinkage void adelie_take_stack(long *ticket)
{
	const unsigned long flags = arch_local_irq_save();
	struct adelie_pool *pool = raw_cpu_ptr(&adelie_pool);
	struct adelie_stack *stack = adelie_stack_at(pool->used);
	int left = ADELIE_FRESH_STACKS;

	if (stack) {
		WRITE_ONCE(pool->used, stack->node.next);
		pool->nr_used--;
	} else {
		stack = take_fresh(pool, &left);
	}
	*ticket = stack ? adelie_stack_ticket(stack) : 0;

	if (!stack)
		atomic_long_inc(&missed);
	/* Only once, because a tracer in a module can bring irq_work_queue() back here */
	if (left <= FRESH_LOW && !cpumask_test_and_set_cpu(raw_smp_processor_id(), &short_of_stacks))
		irq_work_queue(raw_cpu_ptr(&refill_irq));
	arch_local_irq_restore(flags);
}
NOKPROBE_SYMBOL(adelie_take_stack);

/* The slot has changed since the stack was taken, or this is another CPU's. */
asmlinkage void adelie_put_stack(long ticket)
{
	struct adelie_stack *stack = adelie_stack_of(ticket);
	const unsigned long flags = arch_local_irq_save();
	struct adelie_pool *pool = raw_cpu_ptr(&adelie_pool);

	if (stack->round != pool->round || !READ_ONCE(wanted)) {
		adelie_retire_stack(stack);
		adelie_announce_work();
	} else if (pool->slot >= 0) {
		WRITE_ONCE(pool->slot, adelie_stack_ticket(stack));
	} else if (pool->nr_used < MAX_USED) {
		stack->node.next = pool->used;
		WRITE_ONCE(pool->used, &stack->node);
		pool->nr_used++;
	} else {
		llist_add(&stack->node, &surplus);
	}
	arch_local_irq_restore(flags);
}
NOKPROBE_SYMBOL(adelie_put_stack);

unsigned long adelie_missed_stacks(void)
{
	return atomic_long_read(&missed);
}

/* After the CPUs have given their used stacks up, for @round */
void adelie_renew_pools(unsigned long round)
{
	int cpu;

	retire_surplus();
	for_each_possible_cpu(cpu) {
		const bool has_surplus = cpumask_test_cpu(cpu, &given_surplus);
		const bool in_use = wanted && cpu_online(cpu);

		__cpumask_clear_cpu(cpu, &given_surplus);
		if (has_surplus || !in_use)
			drain_pool(cpu, in_use);
		if (in_use && (has_surplus || READ_ONCE(per_cpu(adelie_pool, cpu).last_call) == round))
			fill_pool(cpu);
	}
}

/*
 * A round has to follow the end of the wish. A CPU that comes online later misses
 * a stack once, which asks for a refill.
 */
void adelie_want_stacks(bool now)
{
	int cpu;

	WRITE_ONCE(wanted, now);
	for_each_online_cpu(cpu) {
		if (now)
			fill_pool(cpu);
	}
	if (now)
		adelie_stock_spare_stacks();
}
