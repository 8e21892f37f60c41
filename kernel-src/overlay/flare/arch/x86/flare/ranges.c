// SPDX-License-Identifier: GPL-2.0-only
/*
 * Filling the ranges at boot: the direct map, vmemmap, the module window, and
 * the range that modules move in.
 *
 * vmalloc space lies between the first two, and cannot be filled, because its
 * holes guard the stacks. So that it says nothing about its neighbours, each of
 * the three is drawn within bounds that are fixed: from where it would be
 * without KASLR to where the next would be.
 */
#define pr_fmt(fmt) "flare: " fmt

#include <linux/init.h>
#include <linux/printk.h>

#include <asm/adelie.h>
#include <asm/tlbflush.h>

#include "dummies.h"

/* In the order of kaslr_regions[] */
enum { DIRECT_MAP, VMALLOC, VMEMMAP };

unsigned long flare_direct_map_tables __ro_after_init;
unsigned long flare_vmemmap_tables __ro_after_init;

static unsigned long region_start(int region)
{
	bool five = pgtable_l5_enabled();

	switch (region) {
	case DIRECT_MAP:
		return five ? __PAGE_OFFSET_BASE_L5 : __PAGE_OFFSET_BASE_L4;
	case VMALLOC:
		return five ? __VMALLOC_BASE_L5 : __VMALLOC_BASE_L4;
	case VMEMMAP:
		return five ? __VMEMMAP_BASE_L5 : __VMEMMAP_BASE_L4;
	default:
		return ADELIE_RANGE_START;
	}
}

/* Memory KASLR will put this region, of @size bytes, up to @slack bytes after @start. */
void __init flare_confine_region(int region, unsigned long size, unsigned long *start,
				 unsigned long *slack)
{
	if (!flare_enabled)
		return;
	*start = region_start(region);
	*slack = region_start(region + 1) - *start - size;
}

/* Leave only 4 kB pages in and below @count entries. Returns how many tables that took. */
static unsigned long __init split(u64 *entry, unsigned int count, int level, int region)
{
	unsigned long tables = 0;

	for (; count; count--, entry++) {
		if (flare_split(entry, level)) {
			tables++;
			/* For /proc/meminfo, whose levels count from 1 */
			if (region == DIRECT_MAP) {
				update_page_count(level + 1, -1UL);
				update_page_count(level, PTRS_PER_PTE);
			}
		}
		if (level > 1 && flare_is_table(*entry, level))
			tables += split(flare_table_below(*entry), PTRS_PER_PTE, level - 1, region);
	}
	return tables;
}

/* Linux 6.12 never joins them again, and no memory is added from now on. */
static unsigned long __init split_region(int region)
{
	unsigned long start = region_start(region), end = region_start(region + 1);

	return split((u64 *)swapper_pg_dir + pgd_index(start), (end - start) / PGDIR_SIZE,
		     flare_top_level(), region);
}

/* Fill what is unused in and below @count entries. @fillers has an entry for each level. */
static void __init fill(u64 *entry, unsigned int count, int level, const u64 *fillers)
{
	for (; count; count--, entry++) {
		if (!*entry)
			WRITE_ONCE(*entry, fillers[level]);
		else if (flare_is_table(*entry, level))
			fill(flare_table_below(*entry), PTRS_PER_PTE, level - 1, fillers);
	}
}

static void __init fill_range(pgd_t *top, unsigned long start, unsigned long end,
			      const u64 *fillers)
{
	fill((u64 *)top + pgd_index(start), (end - start) / PGDIR_SIZE, flare_top_level(), fillers);
}

static void __init fill_region(pgd_t *top, int region)
{
	const u64 fillers[] = {
		flare_dummy_pte(false),
		flare_entry(FLARE_DATA_PTES),
		flare_entry(FLARE_DATA_PMDS),
		flare_entry(FLARE_DATA_PUDS),
		flare_entry(FLARE_DATA_P4DS),
	};

	fill_range(top, region_start(region), region_start(region + 1), fillers);
}

/* It is still empty, and the tables that the top level points to exist. */
static void __init fill_moving_range(void)
{
	const u64 fillers[] = {
		[2] = flare_entry(FLARE_STRIPED_PMDS),
		[3] = flare_entry(FLARE_STRIPED_PUDS),
	};

	fill_range(swapper_pg_dir, ADELIE_RANGE_START, ADELIE_RANGE_START + ADELIE_RANGE_SIZE,
		   fillers);
}

static void __init fill_module_window(void)
{
	for (unsigned long addr = MODULES_VADDR; addr < MODULES_END; addr += PMD_SIZE) {
		u64 *pmd = flare_walk(swapper_pg_dir, addr, 1);

		if (!WARN_ON_ONCE(*pmd))
			WRITE_ONCE(*pmd, flare_dummy_pmd(flare_in_code_zone(addr)));
	}
}

/* The direct map is complete, and no address space has copied the top-level table yet. */
void __init flare_init(void)
{
	if (!flare_enabled)
		return;
	if (!(__supported_pte_mask & _PAGE_NX))
		panic("flare: this CPU's NX bit is off: turn it on in the firmware, or boot with flare=off\n");

	flare_direct_map_tables = split_region(DIRECT_MAP);
	flare_vmemmap_tables = split_region(VMEMMAP);
	/* No other CPU has started. */
	__flush_tlb_all();

	flare_make_dummies();
	fill_region(swapper_pg_dir, DIRECT_MAP);
	fill_region(swapper_pg_dir, VMEMMAP);
	fill_module_window();
	fill_moving_range();

	/* Each CPU's TSS is mapped there, at its address in the direct map. */
	if (flare_user_pgd())
		fill_region(flare_user_pgd(), DIRECT_MAP);
}

/* A new address space gets the kernel's entries from the direct map's base on. Add those below. */
void flare_clone_pgd(pgd_t *pgd)
{
	unsigned int first = pgd_index(region_start(DIRECT_MAP));

	if (flare_enabled)
		clone_pgd_range(pgd + first, swapper_pg_dir + first, KERNEL_PGD_BOUNDARY - first);
}
