// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stacks that calls into moving modules run on.
 *
 * Each CPU has a pool of mapped stacks. A slot is only ever changed by an
 * atomic exchange, so any context on any CPU may use it, and whoever takes a
 * stack out owns it. The trampoline tries slot 0, and comes here for the rest.
 *
 * A stack that has been used is retired at the next round of moves, or when its
 * call ends if it is busy then. It is unmapped, and after the TLB flush its
 * pages can go to a new random address.
 *
 * Calls that end on another CPU than they began on empty one pool and overfill
 * another. What does not fit is surplus, and refills the pools until the next
 * round. So such calls cost no flush, and no more memory than they hold at once.
 *
 * A call switches if its stack pointer is below the range, as it is on the
 * stacks of tasks and interrupts. So one comparison also keeps a nested call on
 * the pooled stack that it is on, and an NMI on its own.
 */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/percpu.h>
#include <linux/random.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#include "core.h"
#include "mapper.h"
#include "stack.h"
#include "trampoline.h"
#include "wakeup.h"

/* A pool that is down to POOL_LOW stacks is filled up to POOL_FILL. */
#define POOL_LOW	4
#define POOL_FILL	8
#define MAX_SPARES	64

/* A call can do without a stack, so a move never waits for memory for one. */
#define STACK_GFP	(GFP_NOWAIT | __GFP_NOWARN)

DEFINE_PER_CPU_ALIGNED(struct adelie_pool, adelie_pool);

unsigned long adelie_stack_range __ro_after_init;
static atomic_long_t missed;

/* In the order in which a stack passes through them. The last two need adelie_lock. */
static LLIST_HEAD(surplus);
static LLIST_HEAD(retired);
static LLIST_HEAD(unflushed);
static LLIST_HEAD(spares);
static unsigned int nr_spares;

/* Requests for stacks, summed over modules */
static unsigned int users;

/* Walks of tasks that may be running */
static atomic_t walks;

static struct adelie_stack **pool_of(int cpu)
{
	return per_cpu_ptr(&adelie_pool, cpu)->slots;
}

static void free_stack(struct adelie_stack *stack)
{
	for (int i = 0; i < ADELIE_STACK_PAGES && !pte_none(stack->ptes[i]); i++) {
		set_page_private(pte_page(stack->ptes[i]), 0);
		__free_page(pte_page(stack->ptes[i]));
	}
	kfree(stack);
}

static struct adelie_stack *alloc_stack(void)
{
	struct adelie_stack *stack;

	if (nr_spares) {
		nr_spares--;
		return llist_entry(llist_del_first(&spares), struct adelie_stack, node);
	}

	stack = kzalloc(sizeof(*stack), STACK_GFP);
	for (int i = 0; stack && i < ADELIE_STACK_PAGES; i++) {
		struct page *page = adelie_alloc_page(STACK_GFP);

		if (!page) {
			free_stack(stack);
			return NULL;
		}
		set_page_private(page, (unsigned long)stack);
		stack->ptes[i] = mk_pte(page, PAGE_KERNEL);
	}
	return stack;
}

static void keep_spare(struct adelie_stack *stack)
{
	if (nr_spares < MAX_SPARES) {
		__llist_add(&stack->node, &spares);
		nr_spares++;
	} else {
		free_stack(stack);
	}
}

/* A stack at a new random address, or NULL */
static struct adelie_stack *make_stack(void)
{
	struct adelie_stack *stack = alloc_stack();
	unsigned long base;

	if (!stack)
		return NULL;

	do {
		base = get_random_u64() & (ADELIE_STACK_RANGE_SIZE - 1) & -(2 * THREAD_SIZE);
		base += adelie_stack_range + THREAD_SIZE;
	} while (!adelie_is_free(base, ADELIE_STACK_PAGES));

	/* With room for a careful wrapper to read its guess of arguments, and not fault */
	stack->top = base + THREAD_SIZE - ADELIE_GUESSED_WORDS * sizeof(long);

	/* It lies within one page table, so a failure leaves nothing mapped. */
	if (adelie_map(base, stack->ptes, ADELIE_STACK_PAGES, STACK_GFP)) {
		keep_spare(stack);
		return NULL;
	}
	adelie_totals.stacks_mapped++;
	return stack;
}

/* @stack may be NULL. The caller sees to it that the reaper runs. */
void adelie_retire_stack(struct adelie_stack *stack)
{
	if (stack)
		llist_add(&stack->node, &retired);
}

/* The current task will stay on @stack until it is dead. */
void adelie_orphan_stack(struct adelie_stack *stack)
{
	stack->owner = get_task_struct(current);
	adelie_retire_stack(stack);
	adelie_wake_reaper();
}

static void refill_fn(struct work_struct *work)
{
	guard(adelie)();
	adelie_balance_pools();
	if (!llist_empty(&retired))
		adelie_wake_reaper();
}

static DECLARE_WORK(refill, refill_fn);

static void refill_irq_fn(struct irq_work *work)
{
	queue_work(system_highpri_wq, &refill);
}

/* A call can begin in an NMI, or under the locks that queueing work takes. */
static DEFINE_IRQ_WORK(refill_irq, refill_irq_fn);

/* Slot 0 was empty. *@place is NULL, and stays so if the whole pool is. */
asmlinkage void adelie_take_stack(struct adelie_stack **place)
{
	struct adelie_stack **pool = pool_of(raw_smp_processor_id());
	unsigned int left = 0;

	for (int i = 0; i < ADELIE_POOL_SLOTS && left <= POOL_LOW; i++) {
		if (!READ_ONCE(pool[i]))
			continue;
		if (*place)
			left++;
		else
			*place = xchg(&pool[i], NULL);
	}
	if (!*place)
		atomic_long_inc(&missed);
	if (left <= POOL_LOW)
		irq_work_queue(&refill_irq);
}

static void add_to_pool(struct adelie_stack **pool, struct adelie_stack *stack)
{
	for (int i = 0; i < ADELIE_POOL_SLOTS; i++) {
		if (!READ_ONCE(pool[i]) && !cmpxchg(&pool[i], NULL, stack))
			return;
	}
	/* That is a full barrier: either this sees the last user go, or the reaper sees the stack. */
	llist_add(&stack->node, &surplus);
	if (!READ_ONCE(users))
		adelie_wake_reaper();
}

static void retire_surplus(void)
{
	struct adelie_stack *stack, *next;

	llist_for_each_entry_safe(stack, next, llist_del_all(&surplus), node)
		adelie_retire_stack(stack);
}

/* Another stack has taken the place of @stack in slot 0. */
asmlinkage void adelie_put_stack(struct adelie_stack *stack)
{
	add_to_pool(pool_of(raw_smp_processor_id()), stack);
}

unsigned long adelie_missed_stacks(void)
{
	return atomic_long_read(&missed);
}

/* Without memory for a new stack, the used one goes all the same. */
void adelie_replace_used_stacks(void)
{
	int cpu;

	if (!users)
		return;

	retire_surplus();
	for_each_online_cpu(cpu) {
		struct adelie_stack **pool = pool_of(cpu);

		for (int i = 0; i < ADELIE_POOL_SLOTS; i++) {
			struct adelie_stack *stack = READ_ONCE(pool[i]);

			if (stack && READ_ONCE(stack->link))
				adelie_retire_stack(xchg(&pool[i], make_stack()));
		}
	}
}

static void fill_pool(struct adelie_stack **pool)
{
	unsigned int count = 0;

	for (int i = 0; i < ADELIE_POOL_SLOTS; i++)
		count += !!READ_ONCE(pool[i]);
	if (count > POOL_LOW)
		return;

	for (; count < POOL_FILL; count++) {
		struct llist_node *node = llist_del_first(&surplus);
		struct adelie_stack *stack = node ? llist_entry(node, typeof(*stack), node) :
						    make_stack();

		if (!stack)
			return;
		add_to_pool(pool, stack);
	}
}

static void drain_pool(struct adelie_stack **pool)
{
	for (int i = 0; i < ADELIE_POOL_SLOTS; i++) {
		if (READ_ONCE(pool[i]))
			adelie_retire_stack(xchg(&pool[i], NULL));
	}
}

/* A CPU that comes online misses a stack once, which asks for a refill. */
void adelie_balance_pools(void)
{
	int cpu;

	if (!users && adelie_totals.stacks_mapped == adelie_totals.stacks_unmapped)
		return;

	for_each_possible_cpu(cpu) {
		if (users && cpu_online(cpu))
			fill_pool(pool_of(cpu));
		else
			drain_pool(pool_of(cpu));
	}
	if (!users)
		retire_surplus();
}

void adelie_begin_stack_walk(struct task_struct *task)
{
	if (task && task != current) {
		atomic_inc(&walks);
		/* Either the reaper sees this walk, or the walk sees the cleared link. */
		smp_mb__after_atomic();
	}
}

void adelie_end_stack_walk(struct task_struct *task)
{
	if (task && task != current) {
		/* The walk's last read comes before the reaper may unmap. */
		smp_mb__before_atomic();
		atomic_dec(&walks);
	}
}

static bool stacks_are_walked(void)
{
	/* Pairs with the barrier in adelie_begin_stack_walk(). */
	smp_mb();
	return atomic_read(&walks);
}

static bool is_deserted(struct adelie_stack *stack)
{
	if (stack->owner) {
		/* The scheduler drops the task's own stack once it has switched away for good. */
		if (refcount_read(&stack->owner->stack_refcount))
			return false;
		put_task_struct(stack->owner);
		stack->owner = NULL;
	}

	/* From here on, a walk that starts does not take it for a stack. */
	WRITE_ONCE(stack->link, 0);
	return !stacks_are_walked();
}

/* Returns false if some have to wait. adelie_recycle_stacks() follows the flush. */
bool adelie_unmap_retired_stacks(void)
{
	struct adelie_stack *stack, *next;
	bool all = true;

	llist_for_each_entry_safe(stack, next, llist_del_all(&retired), node) {
		if (is_deserted(stack)) {
			adelie_unmap(ALIGN_DOWN(stack->top, THREAD_SIZE), ADELIE_STACK_PAGES);
			__llist_add(&stack->node, &unflushed);
			adelie_totals.stacks_unmapped++;
		} else {
			adelie_retire_stack(stack);
			all = false;
		}
	}
	return all;
}

void adelie_recycle_stacks(void)
{
	struct adelie_stack *stack, *next;

	llist_for_each_entry_safe(stack, next, __llist_del_all(&unflushed), node)
		keep_spare(stack);
}

/* Add a request for each of @mods, or take one back. adelie_reap() follows. */
void adelie_request_stacks(struct module *const *mods, unsigned int count, bool on)
{
	const int change = on ? 1 : -1;

	WRITE_ONCE(users, users + change * count);
	if (on)
		adelie_balance_pools();

	for (unsigned int i = 0; i < count; i++) {
		struct adelie_module *am = mods[i]->arch.adelie;

		am->stack_users += change;
		WRITE_ONCE(am->stack_limit, am->stack_users ? adelie_stack_range : 0);
	}
}

/*
 * Drivers ask is_vmalloc_addr() about buffers on the stack, so the range has to
 * be there. vmalloc() fills its space from both ends, and leaves the middle.
 */
static int __init adelie_stack_init(void)
{
	unsigned long start = ALIGN(VMALLOC_START + (VMALLOC_END - VMALLOC_START) / 2, PGDIR_SIZE);

	if (__get_vm_area_caller(ADELIE_STACK_RANGE_SIZE, VM_SPARSE, start,
				 start + ADELIE_STACK_RANGE_SIZE + PAGE_SIZE, adelie_stack_init))
		adelie_stack_range = start;
	else
		pr_err("no room in vmalloc space: calls will stay on their own stacks\n");
	return 0;
}
core_initcall(adelie_stack_init);
