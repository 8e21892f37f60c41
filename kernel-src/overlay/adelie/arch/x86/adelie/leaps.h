/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_LEAPS_H
#define _ADELIE_LEAPS_H

/* The buffer: six callee-saved registers, and then these */
#define LEAP_sp		48
#define LEAP_ip		56
#define LEAP_WORDS	8

#ifndef __ASSEMBLY__

#include <linux/linkage.h>

/* A NOP, after the jump that a module's setjmp() has become */
#define ADELIE_SETJMP_MARK	"\x0f\x1f\x80sjmp"

/**
 * struct adelie_leap - what setjmp() keeps
 * @regs: the callee-saved registers
 * @sp: the stack pointer after its return
 * @ip: the home address that it returns to
 */
struct adelie_leap {
	unsigned long regs[6];
	unsigned long sp;
	unsigned long ip;
};

void adelie_setjmp(void);
void adelie_longjmp(void);
void adelie_longjmp_with_one(void);

asmlinkage int adelie_finish_setjmp(struct adelie_leap *leap, unsigned long ip);
asmlinkage long adelie_prepare_leap(const struct adelie_leap *kept, struct adelie_leap *leap);
asmlinkage int adelie_land(int value, long ticket);

#endif /* __ASSEMBLY__ */

#endif /* _ADELIE_LEAPS_H */
