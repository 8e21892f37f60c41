// SPDX-License-Identifier: GPL-2.0-only
/* Where a module's home is, and whether its code has to run there. */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/adelie.h>
#include <linux/moduleparam.h>
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/string.h>
#include <linux/vmalloc.h>

#include <asm/nospec-branch.h>
#include <asm/setup.h>

#include "cover.h"
#include "elf.h"
#include "home.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "adelie."

static bool weak_returns __ro_after_init;
module_param(weak_returns, bool, 0444);

/* Modules that ftrace and kprobes are to work in, or "all" */
static char *stay_home;
module_param(stay_home, charp, 0644);

static bool is_listed(const char *name, const char *list)
{
	for (size_t len; list && *list; list += len + !!list[len]) {
		len = strcspn(list, ", \r\n");
		if (len == strlen(name) && parameqn(list, name, len))
			return true;
	}
	return false;
}

static bool is_told_to_stay(const char *name)
{
	bool listed;

	kernel_param_lock(THIS_MODULE);
	listed = is_listed(name, stay_home) || is_listed("all", stay_home);
	kernel_param_unlock(THIS_MODULE);
	return listed;
}

/*
 * A branch from an alias cannot reach the kernel's return thunk, and the
 * thunks against SRSO and Retbleed work only at their own address. The one
 * against ITS is a plain RET in the right place, which the PLT can provide.
 */
static bool returns_need_kernel_thunk(void)
{
	return cpu_feature_enabled(X86_FEATURE_RETHUNK) && x86_return_thunk != its_return_thunk;
}

static const char *obstacle(struct module *mod, const struct adelie_load *load)
{
	if (is_told_to_stay(load->name))
		return "stays at home because adelie.stay_home says so: change that, and load it again";
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return "cannot move in a Xen PV guest: use PVH or HVM";
	if (cpu_feature_enabled(X86_FEATURE_CALL_DEPTH))
		return "cannot move with call depth tracking: boot with retbleed=ibrs in place of stuffing";
	if (returns_need_kernel_thunk() && !weak_returns)
		return "cannot move without losing this CPU's return thunk against SRSO or Retbleed: to accept that, boot with adelie.weak_returns=1";
	if (adelie_find_section(load, ".noinstr.text") || adelie_find_section(load, ".cpuidle.text"))
		return "cannot move, because it has code that runs where a wrapper may not";
	if (is_livepatch_module(mod))
		return "cannot move, because a livepatch is relocated again while it runs";
	if (adelie_find_section(load, ".BTF_ids"))
		return "cannot move, because BPF programs would call its functions at home";
	return NULL;
}

/* Set @am->stays_home, unless the module can try to run far. */
int adelie_choose_place(struct module *mod, struct adelie_module *am)
{
	struct adelie_load *load = am->load;
	const char *why = obstacle(mod, load);

	if (*load->stays_home) {
		why = kstrdup(load->stays_home, GFP_KERNEL);
		*load->stays_home = '\0';
		if (!why)
			return -ENOMEM;
		if (!am->movable)
			pr_info("%s %s\n", load->name, why);
	}

	if (why && am->movable)
		pr_warn("%s %s\n", load->name, why);
	else if (!why && returns_need_kernel_thunk())
		pr_warn_once("weak_returns is set: returns and calls in modules leave the kernel open to SRSO or Retbleed\n");
	am->stays_home = why;
	return 0;
}

/*
 * The code or data at @offset in @section would not work from an alias. By now
 * the module may have wrappers, patched text and a place where it cannot run.
 * So this attempt fails, and the loader starts again from the file.
 */
int adelie_reject(const struct adelie_load *load, unsigned int section, unsigned long offset,
		  const char *verb, const char *what, const char *reason)
{
	char where[ADELIE_NAME_SIZE];

	snprintf(load->stays_home, ADELIE_REASON_SIZE, "runs at its home address: %s %s %s, %s",
		 adelie_name_offset(load, section, offset, where), verb, what, reason);
	return -ERESTART;
}

/* In the upper half of the module window, because others fill it from below */
unsigned long adelie_draw_home(void)
{
	const u32 pages = MODULES_LEN / 2 / PAGE_SIZE;

	if (flare_enabled)
		return flare_draw_in_zone();
	return kaslr_enabled() ? MODULES_END - get_random_u32_inclusive(1, pages) * PAGE_SIZE : 0;
}

/*
 * The parts of a module lie close together, so that an alias needs few page
 * tables. After NULL, the loader uses its own allocator.
 */
void *adelie_alloc_home(struct module *mod, size_t size)
{
	unsigned long start = mod->arch.adelie->home_start;
	void *place = NULL;

	/* A search that starts near the end of the window may find no room. */
	for (int tries = 0; start && !place && tries < 2; tries++, start -= SZ_128M)
		place = __vmalloc_node_range(size, PAGE_SIZE, start, MODULES_END,
					     GFP_KERNEL | __GFP_NOWARN, PAGE_KERNEL,
					     VM_FLUSH_RESET_PERMS, NUMA_NO_NODE,
					     __builtin_return_address(0));
	return place;
}
