// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module window. vmalloc still hands out its addresses, but a PTE there goes
 * from a dummy to a real page and back in one write, and is never empty.
 */
#include <linux/filter.h>
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include <asm/tlbflush.h>

#include "dummies.h"

unsigned long flare_window_tables;

/* The PTEs below @pmd, copied first if they are shared; or NULL. A copy stays for good. */
static u64 *own_table(pmd_t *pmd)
{
	u64 entry = pmd_val(pmdp_get(pmd));
	void *copy;

	if (!flare_shared_table(entry))
		return flare_table_below(entry);

	copy = (void *)__get_free_page(GFP_KERNEL);
	if (!copy)
		return NULL;
	copy_page(copy, flare_table_below(entry));

	guard(spinlock)(&init_mm.page_table_lock);
	if (pmd_val(*pmd) == entry) {
		/* A CPU that walks to the copy must find it filled. */
		smp_wmb();
		set_pmd(pmd, __pmd(__pa(copy) | _KERNPG_TABLE));
		flare_window_tables++;
	} else {
		free_page((unsigned long)copy);
	}
	return flare_table_below(pmd_val(*pmd));
}

/* In place of vmap_pages_pte_range() */
int flare_vmap(pmd_t *pmd, unsigned long addr, unsigned long end, pgprot_t prot,
	       struct page **pages, int *nr)
{
	u64 *table = own_table(pmd);

	if (!table)
		return -ENOMEM;

	for (; addr < end; addr += PAGE_SIZE) {
		u64 *pte = &table[pte_index(addr)];
		struct page *page = pages[(*nr)++];

		if (WARN_ON(!flare_is_dummy(*pte)))
			return -EBUSY;
		/* The loader would clear it only after what it held had been executable. */
		if (!(pgprot_val(prot) & _PAGE_NX))
			memset(page_address(page), 0, PAGE_SIZE);
		/* A CPU that finds the page must find it cleared. */
		smp_store_release(pte, pte_val(mk_pte(page, prot)));
	}

	/* Any address space may have cached a dummy, or the way to the shared table. */
	flush_tlb_all();
	return 0;
}

/* In place of vunmap_pte_range(). vmalloc flushes before it uses the addresses again. */
void flare_vunmap(pmd_t *pmd, unsigned long addr, unsigned long end)
{
	u64 entry = pmd_val(pmdp_get(pmd));

	if (flare_shared_table(entry))
		return;

	for (; addr < end; addr += PAGE_SIZE)
		WRITE_ONCE(flare_table_below(entry)[pte_index(addr)],
			   flare_dummy_pte(flare_in_code_zone(addr)));
}

#ifdef CONFIG_BPF_JIT
/* Unprivileged programs may take half of this. Every module needs a page of the rest. */
u64 bpf_jit_alloc_exec_limit(void)
{
	return flare_execmem_end(MODULES_END) - MODULES_VADDR;
}
#endif

/*
 * A module's text in the code zone is executable from the start, and so is never
 * writable there. The loader writes through the direct map, until
 * set_memory_rox() closes that way too.
 *
 * Returns where to write the byte at @dest, and cuts @size down to that page.
 */
static void *writable(void *dest, size_t *size)
{
	*size = min(*size, PAGE_SIZE - offset_in_page(dest));
	return page_address(vmalloc_to_page(dest)) + offset_in_page(dest);
}

void *flare_memcpy(void *dest, const void *src, size_t size)
{
	if (!flare_in_code_zone((unsigned long)dest))
		return memcpy(dest, src, size);

	for (size_t done = 0, n; (n = size - done); done += n) {
		void *place = writable(dest + done, &n);

		memcpy(place, src + done, n);
	}
	return dest;
}

void *flare_memset(void *dest, int byte, size_t size)
{
	if (!flare_in_code_zone((unsigned long)dest))
		return memset(dest, byte, size);

	for (size_t done = 0, n; (n = size - done); done += n) {
		void *place = writable(dest + done, &n);

		memset(place, byte, n);
	}
	return dest;
}
