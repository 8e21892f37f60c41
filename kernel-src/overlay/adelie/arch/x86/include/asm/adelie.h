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
#define ADELIE_RANGE_SIZE	(32 * PGDIR_SIZE)

#endif /* _ASM_X86_ADELIE_H */
