// SPDX-License-Identifier: GPL-2.0-only
/*
 * A new order for a movable module's code, at each load.
 *
 * A move shifts a module whole and its file is public, so one address would give
 * all of it away. Each C function is compiled into a section of its own. What the
 * source puts into one section, such as its assembly, stays together.
 *
 * Nothing else needs telling: the loader sorts its tables after relocating them,
 * and lists symbols and sections in the order of the file.
 */
#include <linux/moduleparam.h>
#include <linux/random.h>
#include <linux/slab.h>

#include <asm/text-patching.h>

#include "../../../kernel/module/internal.h"
#include "cover.h"
#include "functions.h"
#include "shuffle.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "adelie."

static bool shuffle __ro_after_init = true;
module_param(shuffle, bool, 0444);

int adelie_shuffle_deck(struct adelie_deck *deck, unsigned int size)
{
	deck->cards = kvcalloc(size, sizeof(*deck->cards), GFP_KERNEL);
	if (!deck->cards)
		return -ENOMEM;

	for (unsigned int i = 0; i < size; i++) {
		const unsigned int other = get_random_u32_below(i + 1);

		deck->cards[i] = deck->cards[other];
		deck->cards[other] = i;
	}
	deck->size = size;
	return 0;
}

static bool is_core_text(const Elf64_Shdr *shdr)
{
	return shdr->sh_flags & SHF_ALLOC && shdr->sh_entsize >> SH_ENTSIZE_TYPE_SHIFT == MOD_TEXT;
}

/* GCC does not align the code that it expects to run rarely. */
static bool is_cold(const Elf64_Shdr *shdr)
{
	return shdr->sh_addralign < CONFIG_FUNCTION_ALIGNMENT;
}

/* There is always some, so that the end of one section is never taken for the start of the next. */
static size_t gap_after(const Elf64_Shdr *shdr)
{
	return is_cold(shdr) ? 1 : ALIGN(shdr->sh_size + 1, CONFIG_FUNCTION_ALIGNMENT) - shdr->sh_size;
}

static bool is_placed_later(const struct adelie_module *am, unsigned int section)
{
	return !am->stays_home && (section == am->load->static_calls || section == am->load->plt_label);
}

static void place_sections(struct module *mod, struct adelie_module *am,
			   const struct adelie_deck *order, bool cold)
{
	for (unsigned int i = 0; i < order->size; i++) {
		const unsigned int section = order->cards[i];
		Elf64_Shdr *shdr = &am->load->sechdrs[section];

		if (!is_core_text(shdr) || is_cold(shdr) != cold || is_placed_later(am, section))
			continue;
		shdr->sh_entsize = module_get_offset_and_type(mod, MOD_TEXT, shdr, section);
		mod->mem[MOD_TEXT].size += gap_after(shdr);
		am->shuffled += !!shdr->sh_size;
	}
}

/* Cold code stays apart from the rest, and so out of its cache lines. */
static int shuffle_sections(struct module *mod, struct adelie_module *am)
{
	struct adelie_deck order = {};

	if (adelie_shuffle_deck(&order, am->load->hdr->e_shnum))
		return -ENOMEM;

	mod->mem[MOD_TEXT].size = 0;
	place_sections(mod, am, &order, false);
	place_sections(mod, am, &order, true);
	kvfree(order.cards);
	return 0;
}

static int shuffle_wrappers(struct adelie_load *load)
{
	struct adelie_deck order = {};

	if (adelie_shuffle_deck(&order, load->nr_wrappers))
		return -ENOMEM;

	for (unsigned int i = 0; i < load->nr_functions; i++) {
		if (load->functions[i].wrapper >= 0)
			load->functions[i].wrapper = adelie_deal(&order);
	}
	kvfree(order.cards);
	return 0;
}

/* Once the wrappers are chosen, and before anything is added to the text */
int adelie_shuffle_text(struct module *mod, struct adelie_module *am)
{
	if (!shuffle || !am->movable)
		return 0;
	return shuffle_sections(mod, am) ?: shuffle_wrappers(am->load);
}

/* Of a module that has been shuffled and placed */
void adelie_fill_gaps(const struct adelie_load *load)
{
	for (unsigned int i = 0; i < load->hdr->e_shnum; i++) {
		const Elf64_Shdr *shdr = &load->sechdrs[i];

		if (is_core_text(shdr))
			flare_memset((void *)shdr->sh_addr + shdr->sh_size, INT3_INSN_OPCODE,
				     gap_after(shdr));
	}
}
