/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing instructions. Each of these returns where the next byte goes. */
#ifndef _ADELIE_EMIT_H
#define _ADELIE_EMIT_H

#include <linux/string.h>
#include <linux/uaccess.h>
#include <linux/unaligned.h>

#include <asm/ibt.h>

#define EMIT(p, bytes...)					\
({								\
	const u8 __bytes[] = { bytes };				\
								\
	(u8 *)memcpy(p, __bytes, sizeof(__bytes)) + sizeof(__bytes);	\
})

/* An address that is written this way is in the top 2 GB, or is 0. */
static inline u8 *emit_s32(u8 *p, unsigned long value)
{
	put_unaligned((u32)value, (u32 *)p);
	return p + sizeof(u32);
}

static inline u8 *emit_rel32(u8 *p, const void *target)
{
	return emit_s32(p, (const u8 *)target - (p + sizeof(u32)));
}

static inline u8 *emit_endbr(u8 *p)
{
#ifdef CONFIG_X86_KERNEL_IBT
	p = emit_s32(p, gen_endbr());
#endif
	return p;
}

/* Whether an indirect branch may go to @target, if this kernel has IBT */
static inline bool is_landing_place(unsigned long target)
{
#ifdef CONFIG_X86_KERNEL_IBT
	u32 insn;

	return !get_kernel_nofault(insn, (u32 *)target) && insn == gen_endbr();
#else
	return true;
#endif
}

#endif /* _ADELIE_EMIT_H */
