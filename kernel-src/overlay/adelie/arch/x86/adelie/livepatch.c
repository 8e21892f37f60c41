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

static bool is_late(const Elf64_Shdr *shdr)
{
	return shdr->sh_type == SHT_RELA && shdr->sh_flags & SHF_RELA_LIVEPATCH;
}

#define for_each_late_section(shdr, load)						\
	for (const Elf64_Shdr *shdr = (load)->sechdrs;					\
	     shdr < (load)->sechdrs + (load)->hdr->e_shnum; shdr++)			\
		if (is_late(shdr))

#define for_each_rela(rela, shdr)							\
	for (Elf64_Rela *rela = (void *)(shdr)->sh_addr;				\
	     (unsigned long)(rela + 1) <= (shdr)->sh_addr + (shdr)->sh_size; rela++)

bool adelie_has_late_relocs(const struct adelie_load *load)
{
	for_each_late_section(shdr, load)
		return true;
	return false;
}

unsigned int adelie_count_late_slots(const struct adelie_load *load)
{
	unsigned int count = 0;

	for_each_late_section(shdr, load) {
		for_each_rela(rela, shdr)
			count += adelie_is_got_reloc(rela);
	}
	return count;
}

/* Before any other slot is taken */
int adelie_link_late_slots(struct adelie_module *am)
{
	struct adelie_load *load = am->load;
	unsigned long *got = adelie_area_base(am, &am->got);

	for_each_late_section(shdr, load) {
		const Elf64_Shdr *code = &load->sechdrs[shdr->sh_info % load->hdr->e_shnum];

		for_each_rela(rela, shdr) {
			const unsigned long slot = (unsigned long)&got[load->got_used];
			const unsigned long operand = code->sh_addr + rela->r_offset;
			const s32 distance = slot + rela->r_addend - operand;

			if (!adelie_is_got_reloc(rela))
				continue;
			if (!(code->sh_flags & SHF_ALLOC) || code->sh_size < sizeof(distance) ||
			    rela->r_offset > code->sh_size - sizeof(distance))
				return -ENOEXEC;

			flare_memcpy((void *)operand, &distance, sizeof(distance));
			rela->r_offset = slot - code->sh_addr;
			rela->r_info = (rela->r_info & ~(u64)U32_MAX) | R_X86_64_64;
			rela->r_addend = 0;
			load->got_used++;
		}
	}
	return 0;
}
