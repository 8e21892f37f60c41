/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_UNWIND_H
#define _ADELIE_UNWIND_H

#include <linux/linkage.h>

#include <linux/adelie.h>
#include <linux/percpu.h>
#include <linux/preempt.h>

#include <asm/unwind.h>

#include "trampoline.h"

/* An INT3 in the kernel counts as an NMI, and those nest. */
#define ADELIE_PROBE_DEPTHS	(1 << NMI_BITS)

static __always_inline int adelie_probe_depth(void)
{
	return nmi_count() >> NMI_SHIFT;
}

/* For each depth: how far from home the last kprobe was hit */
DECLARE_PER_CPU(unsigned long[ADELIE_PROBE_DEPTHS], adelie_probed_deltas);

/* If @addr is at home and the alias that is @delta away has that code, its address there */
static __always_inline unsigned long adelie_back_to_alias(unsigned long addr, unsigned long delta)
{
	return delta && adelie_home(addr + delta) == addr ? addr + delta : addr;
}

bool adelie_returns_to_trampoline(unsigned long ip);
struct adelie_frame *adelie_unwind_next(struct unwind_state *state);
asmlinkage void adelie_frame_is_forged(void);

#endif /* _ADELIE_UNWIND_H */
