// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life of a module that runs far: its route, its first alias, the end of its
 * init, and its removal.
 */
#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/mm.h>
#include <linux/set_memory.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "alias.h"
#include "cover.h"
#include "cpus.h"
#include "generation.h"
#include "load.h"
#include "mapper.h"
#include "place.h"

/* From a module's lowest address to its highest. At least every other draw then fits a tree. */
#define MAX_SPAN	(ADELIE_TREE_REACH / 2)

static struct adelie_segment segment_of(const struct adelie_module *am, enum mod_mem_type type)
{
	const struct module_memory *mem = &am->mod->mem[type];
	unsigned int size = mem->size;

	if (type == MOD_TEXT && am->jumps.size)
		size = am->jumps.offset;
	if (!size || !adelie_is_aliased(am, (unsigned long)mem->base))
		return (struct adelie_segment){};
	return (struct adelie_segment){ (unsigned long)mem->base, size >> PAGE_SHIFT };
}

static int stay_home(struct adelie_module *am, const char *why)
{
	snprintf(am->retry_reason, ADELIE_REASON_SIZE, "runs at its home address: %s", why);
	return -ERESTART;
}

static void extend(struct adelie_route *route, struct adelie_segment seg)
{
	if (seg.pages) {
		route->first = min(route->first, seg.home);
		route->end = max_t(s32, route->end, seg.home + seg.pages * PAGE_SIZE);
	}
}

/* The module has been placed. Its wrappers will have the route's address in them. */
int adelie_add_route(struct adelie_module *am)
{
	struct adelie_route route = {
		.key_home	= adelie_key_home(am),
		.first		= adelie_key_home(am),
		.end		= adelie_key_home(am) + PAGE_SIZE,
		.limit		= LIMIT_OWN_STACK,
		.module		= am,
		.jumps		= { (long)adelie_area_base(am, &am->jumps), am->jumps.size >> PAGE_SHIFT },
	};
	unsigned int number = 1;

	for_each_mod_mem_type(type) {
		route.segments[type] = segment_of(am, type);
		extend(&route, route.segments[type]);
	}
	extend(&route, route.jumps);
	if (route.jumps.pages >= ADELIE_OWN_PAGES)
		return stay_home(am, "it calls too many of the kernel's functions for this CPU's return thunk");
	if (route.end - route.first > MAX_SPAN)
		return stay_home(am, "its parts were placed too far apart, so load it again");

	guard(adelie)();
	while (adelie_vault.routes[number].module) {
		if (++number == ADELIE_MAX_MODULES)
			return stay_home(am, "too many others run far, so unload some first");
	}

	INIT_LIST_HEAD(&am->spares);
	INIT_LIST_HEAD(&am->bare);
	INIT_LIST_HEAD(&am->retired);
	INIT_LIST_HEAD(&am->awake_node);
	am->route = number;
	scoped_guard(adelie_vault)
		adelie_window->routes[number] = route;
	return 0;
}

/* adelie_home() finds a page of text by the page tables, and then its home in the page. */
static void record_homes(const struct adelie_module *am, enum mod_mem_type type, bool known)
{
	const struct adelie_segment *seg = &adelie_route(am)->segments[type];

	for (unsigned int i = 0; mod_mem_type_is_text(type) && i < seg->pages; i++) {
		const unsigned long home = seg->home + i * PAGE_SIZE;

		set_page_private(vmalloc_to_page((void *)home), known ? home : 0);
	}
}

/* Under FLARE it never was executable. */
static int stop_running_at_home(const struct adelie_segment *seg)
{
	return seg->pages && !flare_enabled ? set_memory_nx(seg->home, seg->pages) : 0;
}

/* Home has its final permissions, and none of the module's code has run. */
int adelie_module_start(struct module *mod)
{
	struct adelie_module *am = adelie_far(mod);
	int err;

	if (!am)
		return 0;

	err = stop_running_at_home(&adelie_route(am)->jumps);
	for_class_mod_mem_type(type, text) {
		err = err ?: stop_running_at_home(&adelie_route(am)->segments[type]);
		record_homes(am, type, true);
	}
	if (err)
		return err;

	guard(adelie)();
	scoped_guard(adelie_vault)
		adelie_window->routes[adelie_route_number(am)].nr_jumps = am->nr_jumps;

	err = adelie_first_generation(am);
	if (err == -ENOSPC)
		return stay_home(am, "the near range has no gap for it, so load it earlier");
	return err;
}

/*
 * Init has returned: its memory is about to go, and ro_after_init data has
 * become read-only. The module has not moved yet, so there is one alias to
 * bring into line. It is edited, not replaced, because calls may be in it, and
 * those into a module that is not movable are not counted.
 */
void adelie_settle_alias(struct adelie_module *am)
{
	const unsigned int number = adelie_current(am);

	guard(adelie)();
	for_class_mod_mem_type(type, init) {
		adelie_drop_segment(number, type);
		record_homes(am, type, false);
	}
	adelie_mirror_again(number, MOD_RO_AFTER_INIT);

	adelie_flush_idle_cpus_too();
	for_class_mod_mem_type(type, init)
		adelie_release_segment(number, type);
}

/* Called however far loading got, before the module's memory is freed */
void adelie_module_free(struct module *mod)
{
	struct adelie_module *am = mod->arch.adelie;

	if (!am)
		return;

	if (am->route) {
		guard(adelie)();
		adelie_drop_generations(am);
		for_each_mod_mem_type(type)
			record_homes(am, type, false);
		scoped_guard(adelie_vault)
			adelie_window->routes[adelie_route_number(am)] = (struct adelie_route){};
	}
	adelie_load_free(am);

	mod->arch.adelie = NULL;
	kfree_const(am->stays_home);
	kfree(am);
}
