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

#include <linux/cleanup.h>
#include <linux/compiler.h>
#include <linux/types.h>

struct cpumask;
struct file;
struct load_info;
struct module;
struct orc_entry;
struct stack_info;
struct task_struct;

/* Of the text that says why a module has to be loaded again, at home */
#define ADELIE_REASON_SIZE	(IS_ENABLED(CONFIG_ADELIE) ? 320 : 1)

#ifdef CONFIG_ADELIE

void adelie_reserve_range(void);

/*
 * The stages of a module's life, in the order in which the loader calls them.
 * The layout, the link and the sweep return -ERESTART if it can only run at home.
 */
int adelie_module_layout(struct load_info *info);
void *adelie_alloc_home(struct module *mod, size_t size);
int adelie_module_link(struct module *mod);
int adelie_module_sweep(struct module *mod);
int adelie_module_start(struct module *mod);
void adelie_module_settle(struct module *mod);
void adelie_module_free(struct module *mod);

unsigned long adelie_home(unsigned long addr);
unsigned long adelie_symbol_address(const struct module *mod, unsigned long addr);
struct orc_entry *adelie_stub_orc(const struct module *mod, unsigned long ip);
unsigned long adelie_return_address(unsigned long ip, unsigned long word);
bool adelie_has_alias(unsigned long addr);
void adelie_abandon_calls(void);
int adelie_may_show_addresses(const struct file *file);

bool adelie_stack_info(unsigned long *addr, struct task_struct *task, struct stack_info *info);
void adelie_begin_stack_walk(struct task_struct *task);
void adelie_end_stack_walk(struct task_struct *task);

/* For a CPU that the mover has left alone */
void adelie_catch_up(void);
void adelie_flush_if_stale(void);

/**
 * struct adelie_stats - totals since boot
 * @retired: mappings that a move has superseded
 * @freed: those of them that are gone
 * @mappings: mappings that exist now, current and retired
 * @table_pages: page tables that Adelie holds, in use and spare
 * @flushes: TLB flushes
 * @migrations: times that a sleeping task was taken along to newer mappings
 * @barriers: times that every running CPU was asked for a barrier
 * @dormant: modules that are not mapped now, because nobody calls them
 * @wakings: times that a call has mapped one
 * @stacks_mapped: stacks that were given an address
 * @stacks_unmapped: those of them that have lost it
 * @stacks_missed: calls that found the pool empty, and stayed on their own stack
 */
struct adelie_stats {
	u64 retired;
	u64 freed;
	unsigned long mappings;
	unsigned long table_pages;
	u64 flushes;
	u64 migrations;
	u64 barriers;
	unsigned long dormant;
	u64 wakings;
	u64 stacks_mapped;
	u64 stacks_unmapped;
	u64 stacks_missed;
};

struct module *adelie_get(const char *name, const char **why);
void adelie_choose(struct module *const *mods, unsigned int count, bool stacks, bool dormancy);
bool adelie_wait_for_work(void);
int adelie_move(ktime_t now, ktime_t period);
bool adelie_has_leftovers(void);
void adelie_tidy(ktime_t period);
int adelie_better_cpu(const struct cpumask *allowed);
void adelie_read_stats(struct adelie_stats *stats);

#else /* !CONFIG_ADELIE */

static inline void adelie_reserve_range(void) { }

static inline int adelie_module_layout(struct load_info *info) { return 0; }
static inline void *adelie_alloc_home(struct module *mod, size_t size) { return NULL; }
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

static inline unsigned long adelie_return_address(unsigned long ip, unsigned long word)
{
	return word;
}

static inline bool adelie_has_alias(unsigned long addr) { return false; }
static inline void adelie_abandon_calls(void) { }
static inline int adelie_may_show_addresses(const struct file *file) { return 0; }

static __always_inline bool adelie_stack_info(unsigned long *addr, struct task_struct *task,
					      struct stack_info *info)
{
	return false;
}

static inline void adelie_begin_stack_walk(struct task_struct *task) { }
static inline void adelie_end_stack_walk(struct task_struct *task) { }

static __always_inline void adelie_catch_up(void) { }
static __always_inline void adelie_flush_if_stale(void) { }

#endif /* CONFIG_ADELIE */

/* Keeps the pooled stacks that a task is on mapped, even if it wakes up */
DEFINE_GUARD(adelie_stack_walk, struct task_struct *,
	     adelie_begin_stack_walk(_T), adelie_end_stack_walk(_T))

/* The address of @home in the mapping that @ip is running from */
static __always_inline unsigned long adelie_alias_beside(unsigned long ip, unsigned long home)
{
	return home + (ip - adelie_home(ip));
}

#endif /* _LINUX_ADELIE_H */
