// SPDX-License-Identifier: GPL-2.0-only
/* A module's home under FLARE, where each kind of memory has a zone of its own. */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/flare.h>
#include <linux/random.h>
#include <linux/vmalloc.h>

#include "../adelie/core.h"

/*
 * All of a module's memory in one zone lies within this much of where its search
 * started. That bounds the distance from text to data, so that at least three
 * in eight addresses suit an alias.
 */
#define REACH	(FLARE_STRIPE / 4)

unsigned long flare_places_in_zone(void)
{
	return (FLARE_STRIPE - REACH) / PAGE_SIZE;
}

/* An offset into a zone */
unsigned long flare_draw_in_zone(void)
{
	return get_random_u32_below(flare_places_in_zone()) * PAGE_SIZE;
}

void *flare_alloc_in_zone(struct module *mod, int type, size_t size)
{
	const struct adelie_module *am = mod->arch.adelie;
	unsigned long start = FLARE_DATA_ZONE + am->home_start;
	unsigned long reach = REACH;
	pgprot_t prot = PAGE_KERNEL;
	void *place;

	if (type == MOD_FIXED_TEXT || (mod_mem_type_is_text(type) && am->stays_home)) {
		start = FLARE_CODE_ZONE + flare_draw_in_zone();
		/* No alias has this part, and BPF may have taken the zone's first half. */
		reach = FLARE_CODE_ZONE + FLARE_STRIPE - start;
		prot = PAGE_KERNEL_ROX;
	} else if (mod_mem_type_is_text(type)) {
		start = FLARE_FAR_TEXT_ZONE + am->home_start;
	}

	place = __vmalloc_node_range(size, PAGE_SIZE, start, start + reach,
				     GFP_KERNEL | __GFP_NOWARN, prot, VM_FLUSH_RESET_PERMS,
				     NUMA_NO_NODE, __builtin_return_address(0));
	if (!place)
		pr_err("%s: no room for %zu kB, and with flare=on a module's text and its data may take %u MB each: try again, or boot with flare=off\n",
		       mod->name, size / SZ_1K, REACH / SZ_1M);
	return place;
}
