/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_ENTRIES_H
#define _ADELIE_ENTRIES_H

struct adelie_module;

int adelie_check_entries(struct adelie_module *am);

#endif /* _ADELIE_ENTRIES_H */
