/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * FLARE: dummy pages at the unused addresses of the ranges that are randomized.
 *
 * The hooks let the rest of the kernel go on taking those addresses for
 * unmapped. Unless the kernel was booted with flare=on, they do nothing.
 */
#ifndef _LINUX_FLARE_H
#define _LINUX_FLARE_H

#include <linux/pgtable.h>
#include <linux/string.h>

struct module;

#ifdef CONFIG_FLARE

#include <asm/flare.h>

bool flare_decide(void);
void flare_confine_region(int region, unsigned long size, unsigned long *start,
			  unsigned long *slack);
void flare_init(void);
void flare_clone_pgd(pgd_t *pgd);
void flare_cover_image(void);
bool flare_hides(unsigned long addr, size_t size);
bool flare_refuses_hotplug(void);

int flare_vmap(pmd_t *pmd, unsigned long addr, unsigned long end, pgprot_t prot,
	       struct page **pages, int *nr);
void flare_vunmap(pmd_t *pmd, unsigned long addr, unsigned long end);
void *flare_memcpy(void *dest, const void *src, size_t size);
void *flare_memset(void *dest, int byte, size_t size);

unsigned long flare_places_in_zone(void);
unsigned long flare_draw_in_zone(void);
void *flare_alloc_in_zone(struct module *mod, int type, size_t size);

#else /* !CONFIG_FLARE */

#define flare_enabled	false
#define flare_memcpy	memcpy

static inline bool flare_is_dummy(u64 pte) { return false; }
static inline unsigned int flare_shared_table(u64 entry) { return 0; }
static inline bool flare_owns_ptes(unsigned long addr) { return false; }
static inline bool flare_in_code_zone(unsigned long addr) { return false; }
static inline pgprot_t flare_protect(unsigned long addr, pgprot_t prot) { return prot; }
static inline unsigned long flare_execmem_end(unsigned long end) { return end; }

static inline void flare_confine_region(int region, unsigned long size, unsigned long *start,
					unsigned long *slack) { }
static inline bool flare_decide(void) { return false; }
static inline void flare_init(void) { }
static inline void flare_clone_pgd(pgd_t *pgd) { }
static inline void flare_cover_image(void) { }
static inline bool flare_hides(unsigned long addr, size_t size) { return false; }
static inline bool flare_refuses_hotplug(void) { return false; }

static inline int flare_vmap(pmd_t *pmd, unsigned long addr, unsigned long end, pgprot_t prot,
			     struct page **pages, int *nr)
{
	return -EINVAL;
}

static inline void flare_vunmap(pmd_t *pmd, unsigned long addr, unsigned long end) { }
static inline void *flare_alloc_in_zone(struct module *mod, int type, size_t size) { return NULL; }

#endif /* CONFIG_FLARE */

#endif /* _LINUX_FLARE_H */
