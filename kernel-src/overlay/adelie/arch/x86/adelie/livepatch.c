// SPDX-License-Identifier: GPL-2.0-only
/*
 * A livepatch's late relocations, which are applied while it runs, whenever the
 * module that it patches is loaded.
 *
 * It was compiled like any module, and so finds that module's variables through
 * the GOT. Each such relocation gets a slot of its own now, and is turned into a
 * plain one that fills the slot.
 */
#include <linux/elf.h>

#include "cover.h"
#include "elf.h"
#include "livepatch.h"
#include "shuffle.h"

/* How many late relocations section @i has */
static size_t late_relocs(const struct adelie_load *load, unsigned int i, Elf64_Rela **relas)
{
	const Elf64_Shdr *shdr = &load->sechdrs[i];
	const bool is_late = shdr->sh_type == SHT_RELA && shdr->sh_flags & SHF_RELA_LIVEPATCH;

	*relas = (Elf64_Rela *)shdr->sh_addr;
	return is_late ? shdr->sh_size / sizeof(**relas) : 0;
}

bool adelie_has_late_relocs(const struct adelie_load *load)
{
	Elf64_Rela *relas;

	for (unsigned int i = 1; i < load->hdr->e_shnum; i++) {
		if (late_relocs(load, i, &relas))
			return true;
	}
	return false;
}

unsigned int adelie_count_late_slots(const struct adelie_load *load)
{
	unsigned int count = 0;
	Elf64_Rela *rela;

	for (unsigned int i = 1; i < load->hdr->e_shnum; i++) {
		for (size_t left = late_relocs(load, i, &rela); left; left--, rela++)
			count += adelie_is_got_reloc(rela);
	}
	return count;
}

static int give_slot(struct adelie_module *am, const Elf64_Shdr *code, Elf64_Rela *rela)
{
	const unsigned long *got = adelie_area_base(am, &am->got);
	const unsigned long slot = (unsigned long)&got[adelie_deal(&am->load->slots)];
	const unsigned long operand = code->sh_addr + rela->r_offset;
	const s32 distance = slot + rela->r_addend - operand;

	if (code->sh_size < sizeof(distance) || rela->r_offset > code->sh_size - sizeof(distance))
		return -ENOEXEC;

	flare_memcpy((void *)operand, &distance, sizeof(distance));
	rela->r_offset = slot - code->sh_addr;
	rela->r_info = (rela->r_info & ~(u64)U32_MAX) | R_X86_64_64;
	rela->r_addend = 0;
	return 0;
}

int adelie_link_late_slots(struct adelie_module *am)
{
	const struct adelie_load *load = am->load;
	Elf64_Rela *rela;
	int err = 0;

	for (unsigned int i = 1; i < load->hdr->e_shnum; i++) {
		const Elf64_Shdr *code = &load->sechdrs[load->sechdrs[i].sh_info % load->hdr->e_shnum];

		/* The plugin's notes are not kept, so they cannot be relocated later. */
		if (late_relocs(load, i, &rela) && !(code->sh_flags & SHF_ALLOC))
			load->sechdrs[i].sh_size = 0;
		for (size_t left = late_relocs(load, i, &rela); left && !err; left--, rela++) {
			if (adelie_is_got_reloc(rela))
				err = give_slot(am, code, rela);
		}
	}
	return err;
}
