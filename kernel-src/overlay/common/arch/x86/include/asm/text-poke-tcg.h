/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ASM_X86_TEXT_POKE_TCG_H
#define _ASM_X86_TEXT_POKE_TCG_H

#include <asm/cpufeature.h>
#include <asm/processor.h>
#include <asm/text-patching.h>

#define TCG_CPUID_LEAF	0x40000000
#define TCG_CPUID_EBX	0x54474354	/* "TCGT" */

static inline bool running_on_tcg(void)
{
	return boot_cpu_has(X86_FEATURE_HYPERVISOR) &&
	       cpuid_ebx(TCG_CPUID_LEAF) == TCG_CPUID_EBX;
}

/*
 * QEMU's emulator drops its translations of a byte before it stores the byte.
 * Another CPU can translate the old one in between, and then runs an INT3 that
 * is no longer in memory, for good.
 *
 * Call this after the text_poke_sync() that follows the INT3's removal, when
 * every such translation is complete, and while its handler still knows it.
 * Storing the same byte drops them, and leaves nothing old to translate.
 */
static inline void text_poke_again(void *addr)
{
	u8 byte = *(u8 *)addr;

	text_poke(addr, &byte, sizeof(byte));
}

#endif /* _ASM_X86_TEXT_POKE_TCG_H */
