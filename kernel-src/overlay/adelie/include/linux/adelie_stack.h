/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * For code that assumes that a task has one stack. A call into a moving module
 * runs on a pooled one, of the same size and also in vmalloc space. This is not
 * part of adelie.h, because most of the kernel includes it.
 */
#ifndef _LINUX_ADELIE_STACK_H
#define _LINUX_ADELIE_STACK_H

#include <linux/stddef.h>

#ifdef CONFIG_ADELIE

void *adelie_own_stack(const void *obj);
unsigned long adelie_stack_pointer(const void *stack, unsigned long sp);

#else

static inline void *adelie_own_stack(const void *obj) { return NULL; }
static inline unsigned long adelie_stack_pointer(const void *stack, unsigned long sp) { return sp; }

#endif /* CONFIG_ADELIE */
#endif /* _LINUX_ADELIE_STACK_H */
