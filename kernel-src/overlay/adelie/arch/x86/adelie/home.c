// SPDX-License-Identifier: GPL-2.0-only
/* Where a module's home is, and whether its code has to run there. */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/adelie.h>
#include <linux/moduleparam.h>
#include <linux/random.h>
#include <linux/security.h>
#include <linux/sizes.h>
#include <linux/string.h>
#include <linux/vmalloc.h>

#include <asm/setup.h>

#include "cover.h"
#include "elf.h"
#include "home.h"
#include "livepatch.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "adelie."

/* Modules that are to run as on any kernel, or "all" */
static char *stay_home;

static int set_stay_home(const char *text, const struct kernel_param *kp)
{
	if (system_state != SYSTEM_BOOTING && security_locked_down(LOCKDOWN_MODULE_PARAMETERS)) {
		pr_err("the kernel is locked down: set adelie.stay_home on its command line, and reboot\n");
		return -EPERM;
	}
	return param_set_charp(text, kp);
}

static const struct kernel_param_ops stay_home_ops = {
	.set	= set_stay_home,
	.get	= param_get_charp,
};
module_param_cb(stay_home, &stay_home_ops, &stay_home, 0644);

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

static const char *obstacle(const struct adelie_load *load)
{
	if (is_told_to_stay(load->name))
		return "stays at home because adelie.stay_home says so: change that, and load it again";
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return "cannot move in a Xen PV guest: use PVH or HVM";
	if (cpu_feature_enabled(X86_FEATURE_CALL_DEPTH))
		return "cannot move with call depth tracking: boot with retbleed=ibrs in place of stuffing";
	if (adelie_find_section(load, ".noinstr.text") || adelie_find_section(load, ".cpuidle.text"))
		return "cannot move, because it has code that runs where a wrapper may not";
	if (adelie_has_late_relocs(load))
		return "cannot move, because this livepatch is relocated again while it runs";
	return NULL;
}

/* Set @am->stays_home, unless the module can try to run far. */
int adelie_choose_place(struct adelie_module *am)
{
	struct adelie_load *load = am->load;
	const char *why = obstacle(load);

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

unsigned long adelie_count_homes(void)
{
	if (flare_enabled)
		return flare_places_in_zone();
	return kaslr_enabled() ? MODULES_LEN / 2 / PAGE_SIZE : 1;
}

/* In the upper half of the module window, because others fill it from below */
unsigned long adelie_draw_home(void)
{
	const u32 pages = adelie_count_homes();

	if (flare_enabled)
		return flare_draw_in_zone();
	return kaslr_enabled() ? MODULES_END - get_random_u32_inclusive(1, pages) * PAGE_SIZE : 0;
}

/*
 * The parts of a module lie close together, so that an alias needs few page
 * tables. Its wrappers are in no alias, and lie apart: a pointer to a function
 * and one to data say nothing of each other. After NULL, the loader uses its own allocator.
 */
void *adelie_alloc_home(struct module *mod, int type, size_t size)
{
	unsigned long start = type == MOD_FIXED_TEXT ? adelie_draw_home() : mod->arch.adelie->home_start;
	void *place = NULL;

	/* A search that starts near the end of the window may find no room. */
	for (int tries = 0; start && !place && tries < 2; tries++, start -= SZ_128M)
		place = __vmalloc_node_range(size, PAGE_SIZE, start, MODULES_END,
					     GFP_KERNEL | __GFP_NOWARN, PAGE_KERNEL,
					     VM_FLUSH_RESET_PERMS, NUMA_NO_NODE,
					     __builtin_return_address(0));
	return place;
}
