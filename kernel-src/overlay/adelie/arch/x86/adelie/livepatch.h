/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_LIVEPATCH_H
#define _ADELIE_LIVEPATCH_H

#include "load.h"

/* Before the module is placed */
bool adelie_has_late_relocs(const struct adelie_load *load);
unsigned int adelie_count_late_slots(const struct adelie_load *load);

int adelie_link_late_slots(struct adelie_module *am);

#endif /* _ADELIE_LIVEPATCH_H */
