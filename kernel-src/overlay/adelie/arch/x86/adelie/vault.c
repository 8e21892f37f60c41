// SPDX-License-Identifier: GPL-2.0-only
/*
 * A stock driver's tables of operations are read-only, so what a wrapper looks
 * up has to be too. The vault is in the kernel's read-only data, and a key is
 * mapped only read-only, in its own alias.
 *
 * One address space, which no task has, maps both writable. A writer loads it
 * for a moment, as text_poke() does, but by writing CR3 itself: a dormant module
 * can be woken in an NMI. That address space has PCID 0, which tasks never get.
 */
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/set_memory.h>

#include <asm/debugreg.h>
#include <asm/tlbflush.h>

#include "cover.h"
#include "vault.h"

static_assert(offsetof(struct adelie_vault, limits) == VAULT_limits);
static_assert(offsetof(struct adelie_vault, deltas) == VAULT_deltas);
static_assert(offsetof(struct adelie_vault, stacks) == VAULT_stacks);
static_assert(offsetof(struct adelie_vault, owners) == VAULT_owners);
static_assert(offsetof(struct adelie_stack_memory, top) == 0);
static_assert(offsetof(struct adelie_route, way) == 0);
static_assert(ADELIE_MAX_GENERATIONS <= WAY_DORMANT);

struct adelie_vault adelie_vault __ro_after_init;

static struct mm_struct *window_mm __ro_after_init;
static unsigned long window_cr3 __ro_after_init;

struct adelie_outside adelie_open_vault(void)
{
	struct adelie_outside outside = { .flags = arch_local_irq_save() };

	/* The window has user addresses, which a task can watch. */
	outside.dr7 = local_db_save();

	/* So that an NMI does not read user memory */
	outside.mm = this_cpu_read(cpu_tlbstate.loaded_mm);
	this_cpu_write(cpu_tlbstate.loaded_mm, LOADED_MM_SWITCHING);

	outside.cr3 = __native_read_cr3();
	native_write_cr3(window_cr3);
	return outside;
}
NOKPROBE_SYMBOL(adelie_open_vault);

void adelie_close_vault(const struct adelie_outside *outside)
{
	native_write_cr3(outside->cr3 | (static_cpu_has(X86_FEATURE_PCID) ? CR3_NOFLUSH : 0));
	this_cpu_write(cpu_tlbstate.loaded_mm, outside->mm);
	local_db_restore(outside->dr7);
	arch_local_irq_restore(outside->flags);
}
NOKPROBE_SYMBOL(adelie_close_vault);

static int store_pte(pte_t *pte, unsigned long addr, void *entry)
{
	set_pte(pte, *(pte_t *)entry);
	return 0;
}

/* The entry is not global, so each opening of the vault flushes it. */
static int set_window_pte(void *addr, struct page *page)
{
	const pgprot_t prot = __pgprot(pgprot_val(PAGE_KERNEL) & ~_PAGE_GLOBAL);
	pte_t entry = page ? mk_pte(page, prot) : __pte(0);

	return apply_to_page_range(window_mm, (unsigned long)addr, PAGE_SIZE, store_pte, &entry);
}

/* A hole would show through FLARE's cover. */
static int hide(struct page *page)
{
	if (flare_enabled)
		return set_memory_ro((unsigned long)page_address(page), 1);
	return set_direct_map_invalid_noflush(page);
}

static int restore(struct page *page)
{
	if (flare_enabled)
		return set_memory_rw((unsigned long)page_address(page), 1);
	return set_direct_map_default_noflush(page);
}

/* Pages in a row that can be written from adelie_window_key() on, and nowhere else; or NULL */
struct page *adelie_alloc_hidden(unsigned int number, unsigned int pages)
{
	void *start = alloc_pages_exact(pages * PAGE_SIZE, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);
	struct page *first = start ? virt_to_page(start) : NULL;

	for (unsigned int i = 0; first && i < pages; i++) {
		if (set_window_pte((void *)adelie_window_key(number) + i * PAGE_SIZE, nth_page(first, i)) ||
		    hide(nth_page(first, i))) {
			adelie_free_hidden(number, first, pages);
			return NULL;
		}
	}
	return first;
}

void adelie_free_hidden(unsigned int number, struct page *first, unsigned int pages)
{
	for (unsigned int i = 0; i < pages; i++) {
		struct page *page = nth_page(first, i);

		set_window_pte((void *)adelie_window_key(number) + i * PAGE_SIZE, NULL);
		set_page_private(page, 0);
		if (!WARN_ON_ONCE(restore(page)))
			__free_page(page);
	}
}

static int __init adelie_vault_init(void)
{
	struct page *first = pfn_to_page(PHYS_PFN(__pa_symbol(&adelie_vault)));
	int err = 0;

	window_mm = mm_alloc();
	for (size_t i = 0; window_mm && !err && i < sizeof(adelie_vault) / PAGE_SIZE; i++)
		err = set_window_pte((void *)adelie_window + i * PAGE_SIZE, nth_page(first, i));
	if (!window_mm || err)
		panic("adelie: no memory for the vault\n");

	window_cr3 = __sme_pa(window_mm->pgd);
	return 0;
}
core_initcall(adelie_vault_init);
