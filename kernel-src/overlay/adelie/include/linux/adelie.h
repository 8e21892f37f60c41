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

struct bin_attribute;
struct file;
struct ftrace_ops;
struct ftrace_regs;
struct insn;
struct kernel_param;
struct kprobe;
struct load_info;
struct module;
struct orc_entry;
struct pt_regs;
struct stack_info;
struct task_struct;

/* Of the text that says why a module has to be loaded again, at home */
#define ADELIE_REASON_SIZE	(IS_ENABLED(CONFIG_ADELIE) ? 320 : 1)

#ifdef CONFIG_ADELIE

void adelie_reserve_range(void);

/*
 * The stages of a module's life, in the order in which the loader calls them.
 * Those up to the start return -ERESTART if it can only run at home.
 */
int adelie_module_layout(struct load_info *info);
void *adelie_alloc_home(struct module *mod, int type, size_t size);
int adelie_module_link(struct module *mod);
int adelie_module_sweep(struct module *mod);
int adelie_module_start(struct module *mod);
void adelie_module_settle(struct module *mod);
bool adelie_must_stay(const struct module *mod);
void adelie_module_free(struct module *mod);

unsigned long adelie_home(unsigned long addr);
unsigned long adelie_symbol_address(const struct module *mod, unsigned long addr);
struct orc_entry *adelie_stub_orc(const struct module *mod, unsigned long ip);
unsigned long adelie_return_address(unsigned long ip, unsigned long word);
bool adelie_has_alias(unsigned long addr);
void adelie_abandon_calls(void);
int adelie_may_show_addresses(const struct file *file);

/* For tracers, livepatches and debuggers */
unsigned long adelie_callable(unsigned long addr);
unsigned long adelie_unwrap(unsigned long addr);
bool adelie_is_way_in(unsigned long ip);
unsigned long adelie_ftrace_target(unsigned long ip, unsigned long addr);
bool adelie_has_ftrace_nops(const struct module *mod);
int adelie_prepare_kprobe(struct kprobe *p, struct insn *insn);
int adelie_kprobe_int3(struct pt_regs *regs);
unsigned long adelie_kprobe_origin(const struct kprobe *p);
void adelie_save_vmcoreinfo(void);
void adelie_show_note(const struct module *mod, struct bin_attribute *note);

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
 * @rounds: rounds of moves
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
	u64 rounds;
	u64 flushes;
	u64 migrations;
	u64 barriers;
	unsigned long dormant;
	u64 wakings;
	u64 stacks_mapped;
	u64 stacks_unmapped;
	u64 stacks_missed;
};

#define ADELIE_DEFAULT_PERIOD_MS	20
#define ADELIE_MAX_PERIOD_MS		60000

/**
 * struct adelie_policy - which modules move, and how
 * @names: a list such as "all,-kvm,e1000e:5"; or NULL for the command line's, or else "all"
 * @period_ms: for the entries that give none
 * @stacks: 1 if calls run on pooled stacks
 * @dormancy: 1 if a module that is not called need not be mapped
 */
struct adelie_policy {
	const char *names;
	unsigned int period_ms;
	unsigned int stacks;
	unsigned int dormancy;
};

int adelie_set_policy(const struct adelie_policy *policy, const struct module *mod);
void adelie_withdraw_policy(void);
int adelie_show_list(char *page, const struct kernel_param *kp);
int adelie_move(ktime_t now, ktime_t period);
void adelie_read_stats(struct adelie_stats *stats);

#else /* !CONFIG_ADELIE */

static inline void adelie_reserve_range(void) { }

static inline int adelie_module_layout(struct load_info *info) { return 0; }
static inline void *adelie_alloc_home(struct module *mod, int type, size_t size) { return NULL; }
static inline int adelie_module_link(struct module *mod) { return 0; }
static inline int adelie_module_sweep(struct module *mod) { return 0; }
static inline int adelie_module_start(struct module *mod) { return 0; }
static inline void adelie_module_settle(struct module *mod) { }
static inline bool adelie_must_stay(const struct module *mod) { return false; }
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

static inline unsigned long adelie_callable(unsigned long addr) { return addr; }
static inline unsigned long adelie_unwrap(unsigned long addr) { return addr; }
static inline bool adelie_is_way_in(unsigned long ip) { return false; }
static inline unsigned long adelie_ftrace_target(unsigned long ip, unsigned long addr) { return addr; }
static inline bool adelie_has_ftrace_nops(const struct module *mod) { return false; }
static inline int adelie_prepare_kprobe(struct kprobe *p, struct insn *insn) { return 0; }
#define adelie_kprobe_int3(regs)	kprobe_int3_handler(regs)
#define adelie_kprobe_origin(p)		((unsigned long)(p)->addr)
static inline void adelie_save_vmcoreinfo(void) { }
static inline void adelie_show_note(const struct module *mod, struct bin_attribute *note) { }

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

/* These two exist only with CONFIG_ADELIE. */
void adelie_ftrace_dispatch(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			    struct ftrace_regs *fregs);
extern const char adelie_resume_function[];

/* Keeps the pooled stacks that a task is on mapped, even if it wakes up */
DEFINE_GUARD(adelie_stack_walk, struct task_struct *,
	     adelie_begin_stack_walk(_T), adelie_end_stack_walk(_T))

/* The address of @home in the mapping that @ip is running from */
static __always_inline unsigned long adelie_alias_beside(unsigned long ip, unsigned long home)
{
	return home + (ip - adelie_home(ip));
}

#endif /* _LINUX_ADELIE_H */
