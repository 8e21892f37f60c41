// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life of a module that runs far, from the moment that its text is final: its
 * first alias, the end of its init, and its removal.
 */
#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/mm.h>
#include <linux/set_memory.h>
#include <linux/slab.h>

#include "core.h"
#include "cover.h"
#include "generation.h"
#include "load.h"
#include "mapper.h"
#include "reaper.h"

/* An alias has the permissions of home, except that only its text can run. */
static void mirror_permissions(struct adelie_module *am, enum mod_mem_type type)
{
	struct adelie_segment *seg = &am->segments[type];

	for (unsigned int i = 0; i < seg->pages; i++) {
		unsigned long home = seg->home + i * PAGE_SIZE;
		unsigned int level;
		pte_t pte = ptep_get(lookup_address(home, &level));

		if (mod_mem_type_is_text(type)) {
			pte = pte_mkexec(pte);
			adelie_set_home(pte, home);
		}
		/* Spare the CPU from setting the bit anew in each generation. */
		seg->ptes[i] = pte_mkyoung(pte);
	}
}

static int make_segment(struct adelie_module *am, enum mod_mem_type type)
{
	const struct module_memory *mem = &am->mod->mem[type];
	struct adelie_segment *seg = &am->segments[type];
	unsigned int pages = (type == MOD_TEXT ? adelie_moving_size(am) : mem->size) >> PAGE_SHIFT;

	if (!pages || !adelie_is_aliased(am, (unsigned long)mem->base))
		return 0;

	seg->home = (unsigned long)mem->base;
	/* Under FLARE it never was executable. */
	if (mod_mem_type_is_text(type) && !flare_enabled) {
		int err = set_memory_nx(seg->home, pages);

		if (err)
			return err;
	}

	seg->ptes = kvcalloc(pages, sizeof(*seg->ptes), GFP_KERNEL);
	if (!seg->ptes)
		return -ENOMEM;
	seg->pages = pages;
	mirror_permissions(am, type);
	return 0;
}

static void free_segment(struct adelie_module *am, enum mod_mem_type type)
{
	struct adelie_segment *seg = &am->segments[type];

	if (mod_mem_type_is_text(type)) {
		for (unsigned int i = 0; i < seg->pages; i++)
			adelie_set_home(seg->ptes[i], 0);
	}
	kvfree(seg->ptes);
	*seg = (struct adelie_segment){};
}

/* Home has its final permissions, and none of the module's code has run. */
int adelie_module_start(struct module *mod)
{
	struct adelie_module *am = adelie_far(mod);

	if (!am)
		return 0;

	INIT_LIST_HEAD(&am->retired);
	for_each_mod_mem_type(type) {
		int err = make_segment(am, type);

		if (err)
			return err;
	}

	guard(adelie)();
	return adelie_new_generation(am);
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
	struct adelie_segment *seg;
	unsigned long delta;

	if (!am)
		return;

	guard(adelie)();
	delta = am->generation->delta;

	for_class_mod_mem_type(type, init) {
		seg = &am->segments[type];
		adelie_unmap(seg->home + delta, seg->pages);
		free_segment(am, type);
	}

	seg = &am->segments[MOD_RO_AFTER_INIT];
	mirror_permissions(am, MOD_RO_AFTER_INIT);
	adelie_remap(seg->home + delta, seg->ptes, seg->pages);

	adelie_flush();
	WRITE_ONCE(am->settled, true);
}

/* Called however far loading got, before the module's memory is freed */
void adelie_module_free(struct module *mod)
{
	struct adelie_module *am = mod->arch.adelie;

	if (!am)
		return;

	if (am->generation) {
		guard(adelie)();
		adelie_drop_generations(am);
		adelie_reap();
	}
	for_each_mod_mem_type(type)
		free_segment(am, type);
	adelie_load_free(am);

	mod->arch.adelie = NULL;
	kfree_const(am->stays_home);
	kfree(am);
}
