/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ASM_X86_FLARE_H
#define _ASM_X86_FLARE_H

#include <linux/sizes.h>

#include <asm/pgtable_types.h>

/*
 * Whether a page can run depends on its address alone.
 *
 * The range that modules move in has stripes: code, data, code, and so on. The
 * module window has a zone that can run, and after it two that cannot. Those two
 * are a stripe apart, so an alias with its text in a code stripe has its data in
 * a data stripe.
 */
#define FLARE_STRIPE		SZ_256M
#define FLARE_CODE_ZONE		MODULES_VADDR
#define FLARE_FAR_TEXT_ZONE	(FLARE_CODE_ZONE + FLARE_STRIPE)
#define FLARE_DATA_ZONE		(FLARE_FAR_TEXT_ZONE + FLARE_STRIPE)

/* Tables that map nothing but dummies. They are read-only, and never freed. */
enum flare_table {
	FLARE_NOT_SHARED,
	FLARE_CODE_PTES,
	FLARE_DATA_PTES,
	FLARE_DATA_PMDS,
	FLARE_DATA_PUDS,
	FLARE_DATA_P4DS,
	FLARE_STRIPED_PMDS,
	FLARE_STRIPED_PUDS,
	FLARE_NR_TABLES,
};

/* Tells a dummy from the direct map's entry for the same page */
#define _PAGE_FLARE	_PAGE_SOFTW2

extern bool flare_enabled;
extern u64 flare_data_pte;
/* The entry that would point to table 0. The dummy page is in that one's place. */
extern u64 flare_first_entry;

static inline bool flare_is_dummy(u64 pte)
{
	return (pte | _PAGE_NX) == flare_data_pte;
}

/* The shared table that an entry above the PTEs points to, or 0 */
static inline unsigned int flare_shared_table(u64 entry)
{
	u64 offset = entry - flare_first_entry;

	if (!flare_enabled || offset & ~((FLARE_NR_TABLES - 1) * PAGE_SIZE))
		return FLARE_NOT_SHARED;
	return offset >> PAGE_SHIFT;
}

/* Whether vmalloc has to leave the PTE for @addr to FLARE */
static inline bool flare_owns_ptes(unsigned long addr)
{
	return addr - MODULES_VADDR < MODULES_LEN && flare_enabled;
}

static inline bool flare_in_code_zone(unsigned long addr)
{
	return addr - FLARE_CODE_ZONE < FLARE_STRIPE && flare_enabled;
}

/* The loader would make a far module's text executable at home, if only for a moment. */
static inline pgprot_t flare_protect(unsigned long addr, pgprot_t prot)
{
	return flare_owns_ptes(addr) && !flare_in_code_zone(addr) ? pgprot_nx(prot) : prot;
}

/* Whether an alias may have code, or data, here. @size is less than a stripe. */
static inline bool flare_in_stripe(unsigned long addr, size_t size, bool code)
{
	unsigned long wanted = code ? 0 : FLARE_STRIPE;

	return !flare_enabled || !(((addr ^ wanted) | ((addr + size - 1) ^ wanted)) & FLARE_STRIPE);
}

static inline unsigned long flare_execmem_end(unsigned long end)
{
	return flare_enabled ? FLARE_CODE_ZONE + FLARE_STRIPE : end;
}

#endif /* _ASM_X86_FLARE_H */
