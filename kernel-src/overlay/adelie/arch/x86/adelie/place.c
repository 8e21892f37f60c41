// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a generation maps, and where. Most of its pages are those of home. Its
 * own are the key's and, in the near range, those of its jumps to the kernel.
 */
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/unaligned.h>

#include "core.h"
#include "cover.h"
#include "draw.h"
#include "mapper.h"
#include "near.h"
#include "place.h"

/* Only the near range can be so full that this many fail. */
#define MAX_DRAWS	4096

/* What an alias is made of, after the segments of home */
enum { JUMPS = MOD_MEM_NUM_TYPES, KEY, PIECES };

static const struct adelie_route *route_of(unsigned int number)
{
	return &adelie_vault.routes[adelie_vault.owners[number]];
}

static struct page *tree_of(unsigned int number)
{
	return (struct page *)page_private(adelie_vault.keys[number]);
}

static struct adelie_segment piece(const struct adelie_route *route, int i)
{
	if (i == KEY)
		return (struct adelie_segment){ route->key_home, 1 };
	return i == JUMPS ? route->jumps : route->segments[i];
}

static bool is_code(int i)
{
	return i == JUMPS || (i < JUMPS && mod_mem_type_is_text(i));
}

static unsigned int most_leaves(unsigned long pages)
{
	return pages ? DIV_ROUND_UP(pages - 1, PTRS_PER_PTE) + 1 : 0;
}

/* How many tables of PTEs an alias can need, wherever it is */
static unsigned int leaves_for(const struct adelie_route *route)
{
	unsigned int apart = 1;

	for_each_mod_mem_type(type)
		apart += most_leaves(route->segments[type].pages);
	return min(apart, most_leaves((route->end - route->first) >> PAGE_SHIFT));
}

int adelie_alloc_own_pages(unsigned int number)
{
	const struct adelie_route *route = route_of(number);
	struct page *tree = NULL, *key;

	if (!adelie_near) {
		tree = adelie_alloc_tree(&adelie_alias_range, leaves_for(route), NUMA_NO_NODE,
					 GFP_KERNEL);
		if (!tree)
			return -ENOMEM;
	}
	key = adelie_alloc_hidden(number, 1 + route->jumps.pages);
	if (!key) {
		adelie_free_tree(tree);
		return -ENOMEM;
	}

	set_page_private(key, (unsigned long)tree);
	for (unsigned int i = 0; i < route->jumps.pages; i++)
		set_page_private(nth_page(key, 1 + i), route->jumps.home + i * PAGE_SIZE);

	guard(adelie_vault)();
	adelie_window->keys[number] = key;
	memcpy(adelie_window_jumps(number), (void *)(long)route->jumps.home,
	       route->jumps.pages * PAGE_SIZE);
	return 0;
}

void adelie_free_own_pages(unsigned int number)
{
	adelie_free_tree(tree_of(number));
	adelie_free_hidden(number, adelie_vault.keys[number], 1 + route_of(number)->jumps.pages);

	guard(adelie_vault)();
	adelie_window->keys[number] = NULL;
}

static nokprobe_inline bool fits(const struct adelie_route *route, unsigned long delta)
{
	if (((route->first + delta) ^ (route->end - 1 + delta)) >= ADELIE_TREE_REACH)
		return false;

	for (int i = 0; flare_enabled && i < PIECES; i++) {
		const struct adelie_segment seg = piece(route, i);

		if (seg.pages && !flare_in_stripe(seg.home + delta, seg.pages * PAGE_SIZE, is_code(i)))
			return false;
	}
	return true;
}

/* At how many addresses an alias fits, while the range is empty */
u64 adelie_count_places(const struct adelie_route *route)
{
	const long block = flare_enabled ? ADELIE_STRIPE : ADELIE_TREE_REACH;
	long first = route->first, end = route->end;

	/* There the data has to be at the same offsets as the text, one stripe on. */
	if (flare_enabled) {
		first = 0;
		end = LONG_MIN;
	}
	for (int i = 0; flare_enabled && i < PIECES; i++) {
		const struct adelie_segment seg = piece(route, i);
		const long start = seg.home - (is_code(i) ? 0 : block);

		if (seg.pages) {
			first = min(first, start);
			end = max_t(long, end, start + seg.pages * PAGE_SIZE);
		}
	}
	return ((block - (end - first)) / PAGE_SIZE + 1) *
	       (adelie_alias_range.size / block >> flare_enabled);
}

static nokprobe_inline void release_pieces(const struct adelie_route *route, unsigned long delta,
					   int count)
{
	for (int i = 0; i < count; i++)
		adelie_release_near(piece(route, i).home + delta, piece(route, i).pages);
}

static nokprobe_inline bool take_pieces(const struct adelie_route *route, unsigned long delta)
{
	for (int i = 0; i < PIECES; i++) {
		if (!adelie_take_near(piece(route, i).home + delta, piece(route, i).pages)) {
			release_pieces(route, delta, i);
			return false;
		}
	}
	return true;
}

/*
 * Take the place that has the key at the page which @random picks. Returns false
 * if the module does not fit there, and the caller draws again. That is rare,
 * but for FLARE, whose stripes turn down every other draw.
 */
bool adelie_take_place(unsigned int number, u64 random, unsigned long *delta)
{
	const struct adelie_route *route = route_of(number);
	const struct adelie_range *range = &adelie_alias_range;
	const unsigned long key = range->start + (random & (range->size - 1) & PAGE_MASK);

	*delta = key - route->key_home;
	if (!fits(route, *delta))
		return false;
	return adelie_near ? take_pieces(route, *delta) : adelie_take_slot(range, key);
}
NOKPROBE_SYMBOL(adelie_take_place);

bool adelie_draw_place(unsigned int number, unsigned long *delta)
{
	for (int draws = 0; draws < MAX_DRAWS; draws++) {
		if (adelie_take_place(number, adelie_draw(), delta))
			return true;
	}
	return false;
}

void adelie_release_place(unsigned int number)
{
	const struct adelie_route *route = route_of(number);

	if (adelie_near)
		release_pieces(route, adelie_vault.deltas[number], PIECES);
	else
		adelie_release_slot(&adelie_alias_range, route->key_home + adelie_vault.deltas[number]);
}
NOKPROBE_SYMBOL(adelie_release_place);

/* An alias has the permissions of home, except that its text can run and never be written. */
static __always_inline void mirror(u64 *to, unsigned long home, unsigned long pages, bool text)
{
	const u64 keep = text ? ~(_PAGE_NX | _PAGE_RW) : ~0ULL;
	const u64 *from = adelie_home_pte(home);

#pragma GCC unroll 4
	for (unsigned long i = 0; i < pages; i++)
		WRITE_ONCE(to[i], from[i] & keep);
}

static __always_inline u64 *ptes_for(struct adelie_filler *filler, unsigned long addr,
				     unsigned int pages)
{
	return filler ? adelie_tree_ptes(filler, addr, pages) : adelie_vacant_near_ptes(addr, pages);
}

static __always_inline void map_own(struct adelie_filler *filler, unsigned long addr,
				    struct page *page, pgprot_t prot)
{
	WRITE_ONCE(*ptes_for(filler, addr, 1), PFN_PHYS(page_to_pfn(page)) | pgprot_val(prot));
}

/* In the tree of @filler, or with NULL in the near range */
static __always_inline void fill(struct adelie_filler *filler, unsigned int number,
				 unsigned long delta)
{
	const struct adelie_route *route = route_of(number);

	map_own(filler, route->key_home + delta, adelie_vault.keys[number], PAGE_KERNEL_RO);

	for_each_mod_mem_type(type) {
		unsigned int n, left = route->segments[type].pages;

		for (unsigned long home = route->segments[type].home; left; home += n * PAGE_SIZE) {
			n = adelie_pages_in_leaf(home + delta, adelie_pages_in_leaf(home, left));
			mirror(ptes_for(filler, home + delta, n), home, n, mod_mem_type_is_text(type));
			left -= n;
		}
	}
}

/* Home's copy of each jump has the distance from there. The pages are complete before they can run. */
static nokprobe_inline void map_jumps(unsigned int number, unsigned long delta)
{
	const struct adelie_route *route = route_of(number);
	const size_t size = route->nr_jumps * ADELIE_JUMP_SIZE;
	const void *from = (void *)(long)route->jumps.home;
	void *to = adelie_window_jumps(number);

	scoped_guard(adelie_vault) {
#pragma GCC unroll 4
		for (size_t at = 1; at < size; at += ADELIE_JUMP_SIZE)
			put_unaligned_le32(get_unaligned_le32(from + at) - delta, to + at);
	}
	for (unsigned int i = 0; i < route->jumps.pages; i++)
		map_own(NULL, route->jumps.home + delta + i * PAGE_SIZE,
			nth_page(adelie_vault.keys[number], 1 + i), PAGE_KERNEL_ROX);
}

/* Map a spare generation at the place that it has taken. */
void adelie_map_place(unsigned int number, unsigned long delta)
{
	const unsigned long key = route_of(number)->key_home + delta;
	struct adelie_filler filler;

	if (unlikely(adelie_vault.limits[number] != LIMIT_CLOSED))
		panic("adelie: the list of spare generations is damaged\n");

	if (adelie_near) {
		map_jumps(number, delta);
		fill(NULL, number, delta);
	} else {
		filler = adelie_empty_tree(&adelie_alias_range, tree_of(number), key);
		fill(&filler, number, delta);
		adelie_link_tree(&adelie_alias_range, tree_of(number), key);
	}
}
NOKPROBE_SYMBOL(adelie_map_place);

void adelie_unmap_place(unsigned int number)
{
	const struct adelie_route *route = route_of(number);
	const unsigned long delta = adelie_vault.deltas[number];

	if (!adelie_near)
		adelie_unlink_tree(&adelie_alias_range, route->key_home + delta);
	for (int i = 0; adelie_near && i < PIECES; i++)
		adelie_unmap_near(piece(route, i).home + delta, piece(route, i).pages);
}

/* Give a segment the permissions that it has at home now. */
void adelie_mirror_again(unsigned int number, enum mod_mem_type type)
{
	const struct adelie_segment *seg = &route_of(number)->segments[type];

	for (unsigned int i = 0; i < seg->pages; i++) {
		const unsigned long home = seg->home + i * PAGE_SIZE;

		mirror(adelie_find_pte(home + adelie_vault.deltas[number]), home, 1,
		       mod_mem_type_is_text(type));
	}
}

/* Take a segment out of the alias. A flush has to come before adelie_release_segment(). */
void adelie_drop_segment(unsigned int number, enum mod_mem_type type)
{
	const struct adelie_segment *seg = &route_of(number)->segments[type];

	for (unsigned int i = 0; i < seg->pages; i++) {
		const unsigned long addr = seg->home + i * PAGE_SIZE + adelie_vault.deltas[number];

		WRITE_ONCE(*adelie_find_pte(addr), adelie_vacant_pte(&adelie_alias_range, addr));
	}
}

/* No later generation has it. */
void adelie_release_segment(unsigned int number, enum mod_mem_type type)
{
	const struct adelie_segment *seg = &route_of(number)->segments[type];

	if (adelie_near)
		adelie_release_near(seg->home + adelie_vault.deltas[number], seg->pages);

	guard(adelie_vault)();
	adelie_window->routes[adelie_vault.owners[number]].segments[type].pages = 0;
}
