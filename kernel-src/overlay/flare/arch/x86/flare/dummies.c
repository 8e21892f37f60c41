// SPDX-License-Identifier: GPL-2.0-only
/*
 * The dummy page, and the tables that every unused address shares.
 *
 * One page serves for code and data. It is all INT3, so a stale code address
 * traps, and a pointer that is read from it is not canonical. A dummy is never
 * a large page, because that would be real memory at an address that is known.
 */
#define pr_fmt(fmt) "flare: " fmt

#include <linux/gfp.h>
#include <linux/init.h>
#include <linux/kstrtox.h>
#include <linux/set_memory.h>

#include <asm/text-patching.h>

#include "dummies.h"

/* flare_shared_table() uses it as a mask. */
static_assert(!(FLARE_NR_TABLES & (FLARE_NR_TABLES - 1)));

bool flare_enabled __ro_after_init;
u64 flare_data_pte __ro_after_init;
u64 flare_first_entry __ro_after_init;

static int __init parse_option(char *value)
{
	if (kstrtobool(value, &flare_enabled))
		pr_err("the option is flare=on or flare=off: correct the command line\n");
	return 0;
}
early_param("flare", parse_option);

static u64 *shared(enum flare_table table)
{
	return flare_table_below(flare_entry(table));
}

void __init flare_make_dummies(void)
{
	void *page = alloc_pages_exact(FLARE_NR_TABLES * PAGE_SIZE, GFP_KERNEL);

	if (!page)
		panic("flare: no memory for the dummies\n");
	memset(page, INT3_INSN_OPCODE, PAGE_SIZE);

	/*
	 * Like real pages, dummies are global only without PTI. With it, one in
	 * the user tables may stand where the kernel's tables have real code.
	 */
	flare_data_pte = __pa(page) | pgprot_val(PAGE_KERNEL_RO) | _PAGE_FLARE;
	flare_first_entry = __pa(page) | _KERNPG_TABLE;

	for (unsigned long i = 0; i < PTRS_PER_PTE; i++) {
		shared(FLARE_CODE_PTES)[i] = flare_dummy_pte(true);
		shared(FLARE_DATA_PTES)[i] = flare_dummy_pte(false);
		shared(FLARE_DATA_PMDS)[i] = flare_entry(FLARE_DATA_PTES);
		shared(FLARE_DATA_PUDS)[i] = flare_entry(FLARE_DATA_PMDS);
		shared(FLARE_DATA_P4DS)[i] = flare_entry(FLARE_DATA_PUDS);
		shared(FLARE_STRIPED_PMDS)[i] = flare_dummy_pmd(!(i * PMD_SIZE & FLARE_STRIPE));
		shared(FLARE_STRIPED_PUDS)[i] = flare_entry(FLARE_STRIPED_PMDS);
	}
}

/* One write to any of them would show at a known address, as code. */
void flare_seal_dummies(void)
{
	if (set_memory_ro((unsigned long)shared(0), FLARE_NR_TABLES))
		panic("flare: cannot protect the dummies\n");
}

u64 *flare_walk(pgd_t *top, unsigned long addr, int level)
{
	u64 *table = (u64 *)top;

	for (int above = flare_top_level(); above > level; above--) {
		u64 entry = READ_ONCE(table[flare_index(addr, above)]);

		if (!flare_is_table(entry, above))
			return NULL;
		table = flare_table_below(entry);
	}
	return &table[flare_index(addr, level)];
}

/**
 * flare_hides() - whether a read would meet a dummy, where it ought to fault
 * @addr: any address
 * @size: how many bytes would be read
 *
 * Return: the answer at this moment. A page can become a dummy right afterwards.
 */
bool flare_hides(unsigned long addr, size_t size)
{
	if (!flare_data_pte)
		return false;

	/* This holds up the TLB flush that comes before a page table is reused. */
	guard(irqsave)();

	for (size_t done = 0; done < size; done += PAGE_SIZE - offset_in_page(addr + done)) {
		u64 *pte = flare_walk(swapper_pg_dir, addr + done, 0);

		if (pte && flare_is_dummy(READ_ONCE(*pte)))
			return true;
	}
	return false;
}
