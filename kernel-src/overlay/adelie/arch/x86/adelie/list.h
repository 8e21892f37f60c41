/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_LIST_H
#define _ADELIE_LIST_H

#include <linux/module.h>

/**
 * struct adelie_entry - one entry of a list of modules
 * @pattern: a name or a pattern, with underscores for dashes; or "all"
 * @excludes: what it matches does not move
 * @period_ms: its own period, or 0
 */
struct adelie_entry {
	char pattern[MODULE_NAME_LEN];
	bool excludes;
	unsigned int period_ms;
};

/**
 * struct adelie_list - which modules move, and how often
 * @period_ms: for the entries that have none
 * @count: of entries
 * @entries: in the order in which they were given
 */
struct adelie_list {
	unsigned int period_ms;
	unsigned int count;
	struct adelie_entry entries[];
};

struct adelie_list *adelie_parse_list(const char *text, unsigned int period_ms);
int adelie_print_list(const struct adelie_list *list, char *page);
const struct adelie_entry *adelie_entry_for(const struct adelie_list *list, const char *name);
unsigned int adelie_entry_period(const struct adelie_list *list, const struct adelie_entry *entry);
bool adelie_entry_is_name(const struct adelie_entry *entry);
bool adelie_list_is_weaker(const struct adelie_list *list, const struct adelie_list *than);

#endif /* _ADELIE_LIST_H */
