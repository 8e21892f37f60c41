/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_CPUS_H
#define _ADELIE_CPUS_H

#include <linux/types.h>

/* These need adelie_lock. */
bool adelie_barrier(void);
void adelie_flush(void);
int adelie_better_cpu(const struct cpumask *allowed);
void adelie_flush_idle_cpus_too(void);

#endif /* _ADELIE_CPUS_H */
