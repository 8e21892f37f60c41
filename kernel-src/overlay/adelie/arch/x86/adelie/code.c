// SPDX-License-Identifier: GPL-2.0-only
/* Decoding the text of a module that has been placed and patched, from start to end. */
#include <linux/sched.h>

#include <asm/text-patching.h>

#include "code.h"
#include "elf.h"
#include "functions.h"
#include "home.h"

/* Nothing runs in these once the alternatives have been applied. */
bool adelie_is_replacement(const struct adelie_load *load, unsigned int section)
{
	return strstarts(adelie_section_name(load, section), ".altinstr_");
}

static int walk_section(struct adelie_module *am, unsigned int section, adelie_site_fn *fn,
			void *data)
{
	const Elf64_Shdr *shdr = &am->load->sechdrs[section];
	struct adelie_site site = { am, section };

	for (unsigned long at = 0; at < shdr->sh_size; at += site.insn.length) {
		int err;

		site.ip = (u8 *)shdr->sh_addr + at;
		if (!site.c || at - site.c->offset >= site.c->size)
			site.c = adelie_c_around(am->load, section, at);

		site.valid = !insn_decode(&site.insn, site.ip,
					  min_t(u64, shdr->sh_size - at, MAX_INSN_SIZE),
					  INSN_MODE_64);
		if (!site.valid)
			site.insn = (struct insn){ .length = 1 };

		err = fn(&site, data);
		if (err)
			return err;
	}
	cond_resched();
	return 0;
}

/* Call @fn for each instruction that would run from an alias, until it returns an error. */
int adelie_walk_code(struct adelie_module *am, adelie_site_fn *fn, void *data)
{
	int err = 0;

	for (unsigned int i = 1; !err && i < am->load->hdr->e_shnum; i++) {
		if (adelie_section_moves(am->load, i) && !adelie_is_replacement(am->load, i))
			err = walk_section(am, i, fn, data);
	}
	return err;
}

/* The function that starts with this instruction, or NULL */
const struct adelie_function *adelie_function_here(const struct adelie_site *site)
{
	const struct adelie_load *load = site->am->load;

	return adelie_function_at(load, site->section,
				  (unsigned long)site->ip - load->sechdrs[site->section].sh_addr);
}

/* Where a direct call or jump goes, or ADELIE_NO_TARGET */
unsigned long adelie_branch_target(const struct adelie_site *site)
{
	const struct insn *insn = &site->insn;

	if (insn->vex_prefix.nbytes)
		return ADELIE_NO_TARGET;

	switch (insn->opcode.bytes[0]) {
	case 0x0f:
		if ((insn->opcode.bytes[1] & 0xf0) != 0x80)	/* jcc */
			return ADELIE_NO_TARGET;
		fallthrough;
	case 0x70 ... 0x7f:					/* jcc */
	case 0xe0 ... 0xe3:					/* loop, jrcxz */
	case CALL_INSN_OPCODE:
	case JMP32_INSN_OPCODE:
	case JMP8_INSN_OPCODE:
		return adelie_next_ip(site) + insn->immediate.value;
	default:
		return ADELIE_NO_TARGET;
	}
}

int adelie_reject_site(const struct adelie_site *site, const char *verb, const char *what,
		       const char *reason)
{
	const struct adelie_load *load = site->am->load;

	return adelie_reject(load, site->section,
			     (unsigned long)site->ip - load->sechdrs[site->section].sh_addr,
			     verb, what, reason);
}
