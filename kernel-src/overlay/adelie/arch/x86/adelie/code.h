/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_CODE_H
#define _ADELIE_CODE_H

#include <asm/insn.h>

#include "load.h"

/**
 * struct adelie_site - one instruction of a module that has been placed and patched
 * @am: the module
 * @section: index of its section
 * @ip: its home address
 * @c: the C function that it is in, or NULL for assembly
 * @valid: it could be decoded. If not, it is one byte long.
 * @insn: what it decodes to
 */
struct adelie_site {
	struct adelie_module *am;
	unsigned int section;
	u8 *ip;
	const struct adelie_function *c;
	bool valid;
	struct insn insn;
};

typedef int adelie_site_fn(struct adelie_site *site, void *data);

static inline unsigned long adelie_next_ip(const struct adelie_site *site)
{
	return (unsigned long)site->ip + site->insn.length;
}

bool adelie_is_replacement(const struct adelie_load *load, unsigned int section);
int adelie_walk_code(struct adelie_module *am, adelie_site_fn *fn, void *data);
const struct adelie_function *adelie_function_here(const struct adelie_site *site);
#define ADELIE_NO_TARGET	ULONG_MAX
unsigned long adelie_branch_target(const struct adelie_site *site);
int adelie_reject_site(const struct adelie_site *site, const char *verb, const char *what,
		       const char *reason);

#endif /* _ADELIE_CODE_H */
