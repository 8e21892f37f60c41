// SPDX-License-Identifier: GPL-2.0-only
/*
 * The real-mode trampoline, through which a CPU starts, wakes or reboots.
 *
 * It runs at its physical address. Linux maps that with the direct map's own
 * tables, so its text is the one place in the direct map that can run, and marks
 * the base. With tables of its own, it need not be.
 */
#define pr_fmt(fmt) "flare: " fmt

#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/set_memory.h>

#include <asm/realmode.h>

#include "dummies.h"

/* It lies in the first megabyte, to which the first entry of each table leads. */
static void unshare_tables(u64 *entry)
{
	for (int level = flare_top_level(); level; level--) {
		u64 *copy = (u64 *)__get_free_page(GFP_KERNEL);

		if (!copy)
			panic("flare: no memory for the trampoline's tables\n");
		copy_page(copy, flare_table_below(*entry));
		/* A CPU that walks to the copy must find it filled. */
		smp_store_release(entry, __pa(copy) | _KERNPG_TABLE);
		entry = copy;
		flare_split_tables++;
	}
}

void flare_cover_trampoline(void)
{
	const struct real_mode_header *header = real_mode_header;

	/* Some hypervisors start CPUs without one. */
	if (!header || !header->trampoline_pgd)
		return;

	unshare_tables(__va(header->trampoline_pgd));
	if (set_memory_nx((unsigned long)__va(header->text_start),
			  PFN_UP(header->ro_end - header->text_start)))
		panic("flare: cannot cover the trampoline\n");
}
