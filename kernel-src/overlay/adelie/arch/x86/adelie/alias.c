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

/* From a module's lowest address to its highest. At least every other draw then fits a tree. */
#define MAX_SPAN	(ADELIE_TREE_REACH / 2)

static struct adelie_segment segment_of(const struct adelie_module *am, enum mod_mem_type type)
{
	const struct module_memory *mem = &am->mod->mem[type];
	const unsigned int size = type == MOD_TEXT ? adelie_moving_size(am) : mem->size;

	if (!size || !adelie_is_aliased(am, (unsigned long)mem->base))
		return (struct adelie_segment){};
	return (struct adelie_segment){ (unsigned long)mem->base, size >> PAGE_SHIFT };
}

static int stay_home(struct adelie_module *am, const char *why)
{
	snprintf(am->load->stays_home, ADELIE_REASON_SIZE, "runs at its home address: %s", why);
	return -ERESTART;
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
	};
	unsigned int number = 1;

	for_each_mod_mem_type(type) {
		const struct adelie_segment seg = segment_of(am, type);

		route.segments[type] = seg;
		if (seg.pages) {
			route.first = min(route.first, seg.home);
			route.end = max_t(s32, route.end, seg.home + seg.pages * PAGE_SIZE);
		}
	}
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
	INIT_LIST_HEAD(&am->chosen_node);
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

/* Home has its final permissions, and none of the module's code has run. */
int adelie_module_start(struct module *mod)
{
	struct adelie_module *am = adelie_far(mod);

	if (!am)
		return 0;

	for_each_mod_mem_type(type) {
		const struct adelie_segment *seg = &adelie_route(am)->segments[type];

		/* Under FLARE it never was executable. */
		if (seg->pages && mod_mem_type_is_text(type) && !flare_enabled) {
			int err = set_memory_nx(seg->home, seg->pages);

			if (err)
				return err;
		}
		record_homes(am, type, true);
	}

	guard(adelie)();
	return adelie_first_generation(am);
}

/*
 * Init has returned: its memory is about to go, and ro_after_init data has
 * become read-only. The module has not moved yet, so there is one alias to
 * bring into line. It is edited, not replaced, because calls may be in it, and
 * those into a module that is not movable are not counted.
 */
void adelie_module_settle(struct module *mod)
{
	struct adelie_module *am = adelie_far(mod);

	if (!am)
		return;

	guard(adelie)();
	for_class_mod_mem_type(type, init) {
		adelie_mirror_again(am, type, true);
		record_homes(am, type, false);
		scoped_guard(adelie_vault)
			adelie_window->routes[adelie_route_number(am)].segments[type].pages = 0;
	}
	adelie_mirror_again(am, MOD_RO_AFTER_INIT, false);

	adelie_flush_idle_cpus_too();
	WRITE_ONCE(am->settled, true);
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
