// SPDX-License-Identifier: GPL-2.0-only
/* The end of the state that the stages of loading share. */
#include <linux/bitmap.h>
#include <linux/slab.h>

#include "load.h"

void adelie_load_free(struct adelie_module *am)
{
	struct adelie_load *load = am->load;

	if (!load)
		return;

	xa_destroy(&load->got);
	xa_destroy(&load->plt);
	kvfree(load->slots.cards);
	kvfree(load->stubs.cards);
	kvfree(load->jumps.cards);
	bitmap_free(load->imports);
	kvfree(load->starts);
	kvfree(load->functions);
	kfree(load);
	am->load = NULL;
}
