/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Adelie: continuous re-randomization of modules. The hooks that the rest of
 * the kernel calls, and the interface that randmod drives.
 *
 * A movable module is loaded at an ordinary "home" address, but runs from an
 * alias of the same pages at a random far address. No pointer that is followed
 * holds an alias address: only instruction pointers and return addresses do.
 */
#ifndef _LINUX_ADELIE_H
#define _LINUX_ADELIE_H

#include <linux/compiler.h>
#include <linux/types.h>

struct module;
struct orc_entry;

#ifdef CONFIG_ADELIE

struct elf64_hdr;
struct elf64_shdr;

void adelie_reserve_range(void);

/* The stages of a module's life, in the order in which the loader calls them */
int adelie_module_layout(struct module *mod, struct elf64_hdr *hdr,
			 struct elf64_shdr *sechdrs);
int adelie_module_link(struct module *mod);
int adelie_module_sweep(struct module *mod);
int adelie_module_start(struct module *mod);
void adelie_module_settle(struct module *mod);
void adelie_module_free(struct module *mod);

unsigned long adelie_home(unsigned long addr);
unsigned long adelie_symbol_address(const struct module *mod, unsigned long addr);
struct orc_entry *adelie_stub_orc(const struct module *mod, unsigned long ip);
bool adelie_text_moves(unsigned long addr);
void adelie_abandon_calls(void);

/**
 * struct adelie_stats - totals since boot
 * @retired: mappings that a move has superseded
 * @freed: those of them that are gone
 * @mappings: mappings that exist now, current and retired
 * @table_pages: page tables that Adelie holds, in use and spare
 */
struct adelie_stats {
	u64 retired;
	u64 freed;
	unsigned long mappings;
	unsigned long table_pages;
};

struct module *adelie_get(const char *name, const char **why);
int adelie_move(struct module *const *mods, unsigned int count);
void adelie_read_stats(struct adelie_stats *stats);

#else /* !CONFIG_ADELIE */

static inline void adelie_reserve_range(void) { }

static inline int adelie_module_layout(struct module *mod, void *hdr, void *sechdrs)
{
	return 0;
}

static inline int adelie_module_link(struct module *mod) { return 0; }
static inline int adelie_module_sweep(struct module *mod) { return 0; }
static inline int adelie_module_start(struct module *mod) { return 0; }
static inline void adelie_module_settle(struct module *mod) { }
static inline void adelie_module_free(struct module *mod) { }

static __always_inline unsigned long adelie_home(unsigned long addr) { return addr; }

static inline unsigned long adelie_symbol_address(const struct module *mod, unsigned long addr)
{
	return addr;
}

static inline struct orc_entry *adelie_stub_orc(const struct module *mod, unsigned long ip)
{
	return NULL;
}

static inline bool adelie_text_moves(unsigned long addr) { return false; }
static inline void adelie_abandon_calls(void) { }

#endif /* CONFIG_ADELIE */

/* The address of @home in the mapping that @ip is running from */
static __always_inline unsigned long adelie_alias_beside(unsigned long ip, unsigned long home)
{
	return home + (ip - adelie_home(ip));
}

#endif /* _LINUX_ADELIE_H */
