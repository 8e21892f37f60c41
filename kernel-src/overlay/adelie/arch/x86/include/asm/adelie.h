/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ASM_X86_ADELIE_H
#define _ASM_X86_ADELIE_H

#include <asm/pgtable_types.h>

/*
 * The range that modules move in: the first 32 top-level entries of the hole
 * that is set aside for KASAN's shadow. That is 16 TB with four paging levels
 * and 8 PB with five, or 32 and 41 bits above the page offset.
 */
#define ADELIE_RANGE_START	(pgtable_l5_enabled() ? 0xffdf000000000000UL : \
							0xffffec0000000000UL)
#define ADELIE_RANGE_ENTRIES	32
#define ADELIE_RANGE_SIZE	(ADELIE_RANGE_ENTRIES * PGDIR_SIZE)

/* In its place where returns need the kernel's thunk: the unused gigabyte below the kernel's text */
#define ADELIE_NEAR_START	0xffffffff40000000UL
#define ADELIE_NEAR_SIZE	(1UL << 30)

/* Pooled stacks lie in this part of vmalloc space. */
#define ADELIE_STACK_RANGE_ENTRIES	16
#define ADELIE_STACK_RANGE_SIZE		(ADELIE_STACK_RANGE_ENTRIES * PGDIR_SIZE)
extern unsigned long adelie_stack_range;

static __always_inline bool adelie_in_stack_range(unsigned long addr)
{
	return addr - adelie_stack_range < ADELIE_STACK_RANGE_SIZE && adelie_stack_range;
}

/* For STACKLEAK. A pooled stack has in its lowest word how deep it has been used. */
static __always_inline void adelie_track_stack(unsigned long sp)
{
	unsigned long *lowest = (unsigned long *)(sp & -THREAD_SIZE);

	if (adelie_in_stack_range(sp) && sp < *lowest)
		*lowest = sp;
}

#endif /* _ASM_X86_ADELIE_H */
