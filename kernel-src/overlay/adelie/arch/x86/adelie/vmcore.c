// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a reader of a dump needs, beyond the page tables, to make sense of an alias.
 *
 * A page of text in the range has its home address in the private field of its
 * struct page. The key is at the same distance from its route's key_home as the
 * text is from its home.
 */
#include <linux/adelie.h>
#include <linux/vmcore_info.h>

#include "mapper.h"
#include "vault.h"

void adelie_save_vmcoreinfo(void)
{
	vmcoreinfo_append_str("ADELIE_RANGE_START=%lx\nADELIE_RANGE_SIZE=%lx\n",
			      adelie_alias_range.start, adelie_alias_range.size);
	vmcoreinfo_append_str("SYMBOL(adelie_routes)=%lx\n", (unsigned long)adelie_vault.routes);
	VMCOREINFO_LENGTH(adelie_routes, ADELIE_MAX_MODULES);
	VMCOREINFO_STRUCT_SIZE(adelie_route);
	VMCOREINFO_OFFSET(adelie_route, key_home);
	VMCOREINFO_OFFSET(adelie_route, segments);
}
