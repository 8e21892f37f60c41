// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life of a stack that calls into moving modules run on. It is mapped at a
 * random address, used for one round, retired, and unmapped. After the flush it
 * is a spare, whose pages can go to a new address.
 *
 * An idle CPU may still have a spare's old address in its TLB, so spares are
 * only freed after a flush of every CPU: when the moves end, or memory is short.
 */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/sched/task.h>
#include <linux/shrinker.h>
#include <linux/stackleak.h>
#include <linux/vmalloc.h>

#include <asm/tlbflush.h>

#include "core.h"
#include "draw.h"
#include "mapper.h"
#include "stack.h"
#include "wakeup.h"

/* A call can do without a stack, so a move never waits for memory for one. */
#define STACK_GFP	(GFP_NOWAIT | __GFP_NOWARN)
/* The range has a slot for each stack, and so can be nearly full. */
#define MAX_DRAWS	64
#define FIRST_SPARES	4
/* No more than this many are worth a flush. */
#define FEW_SPARES	64

#define STACK_TREE	ADELIE_STACK_PAGES

static_assert(offsetof(struct adelie_stack, link) == 0);
static_assert(sizeof(adelie_stacks) == 8 * STACK_HANDLES);

struct adelie_stack adelie_stacks[ADELIE_MAX_STACKS];
unsigned long adelie_stack_range __ro_after_init;

static DECLARE_BITMAP(slots, ADELIE_STACK_RANGE_ENTRIES * PTRS_PER_PTE);
static struct adelie_range range __ro_after_init = { .taken = slots };

/* In the order in which a stack passes through them. All but the first need adelie_lock. */
LLIST_HEAD(adelie_retired_stacks);
static LLIST_HEAD(unflushed);
static struct llist_head spares[MAX_NUMNODES];
static unsigned int nr_spares;
static DECLARE_BITMAP(numbers, ADELIE_MAX_STACKS);

/* Walks of tasks that may be running */
static atomic_t walks;

#define for_each_stack(stack, next, first) \
	for (stack = adelie_stack_at(first); \
	     stack && (next = adelie_stack_at(stack->node.next), true); stack = next)

static const struct adelie_stack_memory *memory_of(const struct adelie_stack *stack)
{
	return &adelie_vault.stacks[adelie_stack_number(stack)];
}

static struct page *part_of(const struct adelie_stack_memory *memory, int part)
{
	return memory->frames[part] ? pfn_to_page(memory->frames[part] & ~STACK_FRAME_MARK) : NULL;
}

static void free_memory(const struct adelie_stack_memory *memory)
{
	for (int i = 0; i < ADELIE_STACK_PAGES && memory->frames[i]; i++) {
		set_page_private(part_of(memory, i), 0);
		__free_page(part_of(memory, i));
	}
	adelie_free_tree(part_of(memory, STACK_TREE));
}

static struct adelie_stack *alloc_stack(int node)
{
	const unsigned int number = find_first_zero_bit(numbers, ADELIE_MAX_STACKS);
	struct adelie_stack_memory memory = {};

	if (number == ADELIE_MAX_STACKS)
		return NULL;

	for (int i = 0; i <= STACK_TREE; i++) {
		struct page *page = i == STACK_TREE ? adelie_alloc_tree(&range, 1, node, STACK_GFP) :
						      adelie_alloc_page(node, STACK_GFP | __GFP_ZERO);

		if (!page) {
			free_memory(&memory);
			return NULL;
		}
		if (i != STACK_TREE)
			set_page_private(page, (unsigned long)&adelie_stacks[number]);
		memory.frames[i] = page_to_pfn(page) | STACK_FRAME_MARK;
	}

	__set_bit(number, numbers);
	scoped_guard(adelie_vault)
		adelie_window->stacks[number] = memory;
	return &adelie_stacks[number];
}

static void keep_spare(struct adelie_stack *stack)
{
	__llist_add(&stack->node, &spares[page_to_nid(part_of(memory_of(stack), 0))]);
	nr_spares++;
}

/* The allocator gives another node's pages when it has to, and they may be reused here. */
static struct adelie_stack *take_spare(int node)
{
	struct adelie_stack *stack;

	if (!spares[node].first && nr_spares > FEW_SPARES) {
		for_each_node(node) {
			if (spares[node].first)
				break;
		}
	}
	stack = node < MAX_NUMNODES ? adelie_stack_at(spares[node].first) : NULL;
	if (stack) {
		spares[node].first = stack->node.next;
		nr_spares--;
	}
	return stack;
}

/* A round replaces stacks before it has unmapped the old ones, and should not have to allocate. */
void adelie_stock_spare_stacks(void)
{
	struct adelie_stack *stack;

	while (nr_spares < FIRST_SPARES && (stack = alloc_stack(numa_mem_id())))
		keep_spare(stack);
}

/* Returns how many there were. */
unsigned long adelie_free_spare_stacks(void)
{
	const unsigned long count = nr_spares;
	struct adelie_stack *stack, *next;
	int node;

	if (count)
		flush_tlb_all();

	for_each_node(node) {
		for_each_stack(stack, next, __llist_del_all(&spares[node])) {
			const unsigned int number = adelie_stack_number(stack);

			free_memory(memory_of(stack));
			__clear_bit(number, numbers);
			scoped_guard(adelie_vault)
				adelie_window->stacks[number] = (struct adelie_stack_memory){};
		}
	}
	nr_spares = 0;
	return count;
}

#ifdef CONFIG_GCC_PLUGIN_STACKLEAK
/* The lowest word has what a task has in lowest_stack. adelie_track_stack() lowers it. */
static void poison(unsigned long base, unsigned long from, unsigned long top)
{
	memset64((u64 *)from, STACKLEAK_POISON, (top - from) / sizeof(u64));
	*(unsigned long *)base = top;
}

/* After each call */
asmlinkage void adelie_erase_stack(long handle)
{
	const unsigned long top = memory_of(adelie_stack_of(handle))->top;
	const unsigned long base = ALIGN_DOWN(top, THREAD_SIZE), low = base + sizeof(long);
	/* The search has to start below the random offset, which nothing writes to. */
	const unsigned long lowest = clamp(*(unsigned long *)base & -sizeof(long), low, top - SZ_1K);

	poison(base, stackleak_find_top_of_poison(low, lowest), top);
}
NOKPROBE_SYMBOL(adelie_erase_stack);
#else
static void poison(unsigned long base, unsigned long from, unsigned long top) { }
#endif

static_assert(ADELIE_STACK_BYTES == THREAD_SIZE);

/* Of an address that is free, or 0. Below each stack is a guard of its own size. */
static unsigned long draw_base(void)
{
	for (int draws = 0; draws < MAX_DRAWS; draws++) {
		unsigned long offset = adelie_draw() & (range.size - 1) & -(2 * THREAD_SIZE);

		if (adelie_take_slot(&range, range.start + offset))
			return range.start + offset + THREAD_SIZE;
	}
	return 0;
}

/* A stack at a new random address, for a CPU of @node; or NULL */
struct adelie_stack *adelie_make_stack(int node)
{
	const struct adelie_stack_memory *memory;
	struct adelie_filler filler;
	struct adelie_stack *stack;
	unsigned long base, top;
	u64 *ptes;

	/* There are nearly always spares, and tests need this to fail regardless. */
	if (adelie_should_fail())
		return NULL;

	stack = take_spare(node) ?: alloc_stack(node);
	if (!stack)
		return NULL;
	base = draw_base();
	if (!base) {
		keep_spare(stack);
		return NULL;
	}

	memory = memory_of(stack);
	filler = adelie_empty_tree(&range, part_of(memory, STACK_TREE), base);
	ptes = adelie_tree_ptes(&filler, base, ADELIE_STACK_PAGES);
	for (int i = 0; i < ADELIE_STACK_PAGES; i++)
		ptes[i] = PFN_PHYS(memory->frames[i]) | pgprot_val(PAGE_KERNEL);
	adelie_link_tree(&range, part_of(memory, STACK_TREE), base);

	/* With room for a careful wrapper to read its guess of arguments, and not fault */
	top = base + THREAD_SIZE - ADELIE_GUESSED_WORDS * sizeof(long);
	poison(base, base, top);
	scoped_guard(adelie_vault)
		adelie_window->stacks[adelie_stack_number(stack)].top = top;
	adelie_totals.stacks_mapped++;
	return stack;
}

/* The current task will stay on @stack until it is dead. */
void adelie_orphan_stack(struct adelie_stack *stack)
{
	stack->owner = get_task_struct(current);
	adelie_retire_stack(stack);
	adelie_announce_work();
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

/*
 * Needs init_mm's lock. Returns whether it unmapped any, and then
 * adelie_recycle_stacks() follows the flush. Some may have to wait.
 */
bool adelie_unmap_retired_stacks(void)
{
	struct adelie_stack *stack, *next;

	for_each_stack(stack, next, llist_del_all(&adelie_retired_stacks)) {
		if (is_deserted(stack)) {
			adelie_unlink_tree(&range, memory_of(stack)->top);
			__llist_add(&stack->node, &unflushed);
			adelie_totals.stacks_unmapped++;
		} else {
			adelie_retire_stack(stack);
		}
	}
	return !llist_empty(&unflushed);
}

void adelie_recycle_stacks(void)
{
	struct adelie_stack *stack, *next;

	for_each_stack(stack, next, __llist_del_all(&unflushed)) {
		adelie_release_slot(&range, memory_of(stack)->top);
		keep_spare(stack);
	}
}

static unsigned long count_spares(struct shrinker *shrinker, struct shrink_control *control)
{
	const unsigned int count = READ_ONCE(nr_spares);

	return count > FEW_SPARES ? count : 0;
}

static unsigned long shrink_spares(struct shrinker *shrinker, struct shrink_control *control)
{
	unsigned long freed = SHRINK_STOP;

	if (rt_mutex_trylock(&adelie_lock)) {
		if (nr_spares > FEW_SPARES)
			freed = adelie_free_spare_stacks();
		rt_mutex_unlock(&adelie_lock);
	}
	return freed;
}

/*
 * Drivers ask is_vmalloc_addr() about buffers on the stack, so the range has to
 * be there. vmalloc() fills its space from both ends, and leaves the middle.
 */
static int __init adelie_stack_init(void)
{
	unsigned long start = ALIGN(VMALLOC_START + (VMALLOC_END - VMALLOC_START) / 2, PGDIR_SIZE);
	struct shrinker *shrinker = shrinker_alloc(0, "adelie-stacks");

	if (!shrinker || !__get_vm_area_caller(ADELIE_STACK_RANGE_SIZE, VM_SPARSE, start,
					       start + ADELIE_STACK_RANGE_SIZE + PAGE_SIZE,
					       adelie_stack_init)) {
		pr_err("no room in vmalloc space: calls will stay on their own stacks\n");
		shrinker_free(shrinker);
		return 0;
	}

	adelie_stack_range = start;
	range.start = start;
	range.size = ADELIE_STACK_RANGE_SIZE;
	shrinker->count_objects = count_spares;
	shrinker->scan_objects = shrink_spares;
	shrinker_register(shrinker);
	return 0;
}
core_initcall(adelie_stack_init);
