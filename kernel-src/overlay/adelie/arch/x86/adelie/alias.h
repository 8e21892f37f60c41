/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_ALIAS_H
#define _ADELIE_ALIAS_H

struct adelie_module;

int adelie_add_route(struct adelie_module *am);
void adelie_settle_alias(struct adelie_module *am);

#endif /* _ADELIE_ALIAS_H */
