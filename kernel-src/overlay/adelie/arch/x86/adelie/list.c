// SPDX-License-Identifier: GPL-2.0-only
/*
 * The list that says which modules move, such as "all,-kvm*,e1000e:5".
 *
 * The last entry that matches a module decides. "all" counts only where no other
 * does, wherever it stands.
 */
#define pr_fmt(fmt) "randmod: " fmt

#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/ctype.h>
#include <linux/err.h>
#include <linux/glob.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "list.h"

#define SEPARATORS	", \t\r\n"
#define WILDCARDS	"*?["
/* As much as one argument of modprobe can have */
#define MAX_TEXT	SZ_128K
/* No entry has dots, so a list that ends in this cannot be written back. */
#define CUT_SHORT	",...\n"

static bool is_all(const struct adelie_entry *entry)
{
	return !strcmp(entry->pattern, "all");
}

bool adelie_entry_is_name(const struct adelie_entry *entry)
{
	return !is_all(entry) && !strpbrk(entry->pattern, WILDCARDS);
}

/* These return what is wrong, or NULL. */
static const char *parse_pattern(char *to, const char *from, size_t length)
{
	bool in_class = false;

	if (!length)
		return "names no module";
	if (length >= MODULE_NAME_LEN)
		return "is longer than the name of a module can be";
	if (length > 3 && !strncmp(from + length - 3, ".ko", 3))
		return "names a file: leave out \".ko\"";

	for (; length; length--, from++) {
		if (!(isascii(*from) && isalnum(*from)) && !strchr(in_class ? "_-!]" : "_-" WILDCARDS, *from))
			return "has a character that no name or pattern has: separate entries with commas";
		*to++ = *from == '-' && !in_class ? '_' : *from;
		in_class = *from == '[' || (in_class && *from != ']');
	}
	return in_class ? "lacks a \"]\"" : NULL;
}

static const char *parse_entry(struct adelie_entry *entry, const char *text)
{
	const char *period = strchrnul(text, ':'), *wrong;

	entry->excludes = *text == '-';
	text += entry->excludes;
	wrong = parse_pattern(entry->pattern, text, period - text);
	if (wrong || !*period)
		return wrong;

	if (entry->excludes)
		return "leaves modules out, and so has no period";
	if (kstrtouint(period + 1, 10, &entry->period_ms) || !entry->period_ms ||
	    entry->period_ms > ADELIE_MAX_PERIOD_MS)
		return "has a wrong period: give a whole number of milliseconds, from 1 to "
		       __stringify(ADELIE_MAX_PERIOD_MS);
	return NULL;
}

/* Returns a list for kvfree(), or an error. The log then has every entry that is wrong. */
struct adelie_list *adelie_parse_list(const char *text, unsigned int period_ms)
{
	const size_t length = strlen(text);
	struct adelie_list *list __free(kvfree) = NULL;
	char *copy __free(kfree) = NULL;
	bool valid = true, includes = false;
	char *word, *rest;

	if (length > MAX_TEXT) {
		pr_err("the list of modules has over %d characters: use patterns\n", MAX_TEXT);
		return ERR_PTR(-E2BIG);
	}
	/* An entry and its comma take at least two characters. */
	list = kvzalloc(struct_size(list, entries, length / 2 + 1), GFP_KERNEL);
	copy = kstrdup(text, GFP_KERNEL);
	if (!list || !copy)
		return ERR_PTR(-ENOMEM);

	list->period_ms = period_ms;
	for (rest = copy; (word = strsep(&rest, SEPARATORS)); ) {
		struct adelie_entry *entry = &list->entries[list->count];
		const char *wrong;

		if (!*word)
			continue;
		list->count++;
		wrong = parse_entry(entry, word);
		if (wrong)
			pr_err("the entry \"%*pE\" %s\n", (int)strnlen(word, 64), word, wrong);
		valid &= !wrong;
		includes |= !entry->excludes;
	}

	if (valid && list->count && !includes) {
		pr_err("the list only leaves modules out: start it with \"all\"\n");
		valid = false;
	}
	return valid ? no_free_ptr(list) : ERR_PTR(-EINVAL);
}

/* As a line that adelie_parse_list() reads, if it fits. @list may be NULL. */
int adelie_print_list(const struct adelie_list *list, char *page)
{
	int len = 0;

	for (unsigned int i = 0; list && i < list->count; i++) {
		const struct adelie_entry *entry = &list->entries[i];

		len += sysfs_emit_at(page, len, "%s%s%s", i ? "," : "", entry->excludes ? "-" : "",
				     entry->pattern);
		if (entry->period_ms)
			len += sysfs_emit_at(page, len, ":%u", entry->period_ms);
	}
	if (len < PAGE_SIZE - 1)
		return len + sysfs_emit_at(page, len, "\n");

	page[PAGE_SIZE - sizeof(CUT_SHORT)] = '\0';
	len = strrchr(page, ',') - page;
	return len + sysfs_emit_at(page, len, CUT_SHORT);
}

/* The one that decides, or NULL */
const struct adelie_entry *adelie_entry_for(const struct adelie_list *list, const char *name)
{
	const struct adelie_entry *all = NULL;

	for (int i = list ? list->count - 1 : -1; i >= 0; i--) {
		const struct adelie_entry *entry = &list->entries[i];

		if (is_all(entry))
			all = all ?: entry;
		else if (glob_match(entry->pattern, name))
			return entry;
	}
	return all;
}

/* 0 if what @entry matches does not move, or if it is NULL */
unsigned int adelie_entry_period(const struct adelie_list *list, const struct adelie_entry *entry)
{
	return !entry || entry->excludes ? 0 : entry->period_ms ?: list->period_ms;
}

/*
 * Whether some module, loaded or not, might move less often under @list. Patterns
 * are not compared. So it has to start with the same entries, at periods that are
 * no longer, and can only add some at the shortest period so far, or less.
 */
bool adelie_list_is_weaker(const struct adelie_list *list, const struct adelie_list *than)
{
	unsigned int shortest = UINT_MAX;

	if (list->count < than->count)
		return true;

	for (unsigned int i = 0; i < list->count; i++) {
		const unsigned int now = adelie_entry_period(list, &list->entries[i]);
		const unsigned int was = i < than->count ? adelie_entry_period(than, &than->entries[i]) :
							   shortest;

		if (i < than->count && strcmp(list->entries[i].pattern, than->entries[i].pattern))
			return true;
		if (was && (!now || now > was))
			return true;
		if (was)
			shortest = min(shortest, was);
	}
	return false;
}
