// SPDX-License-Identifier: GPL-2.0-only
/*
 * The policy in force, and the modules that it applies to. It comes from randmod
 * while that is loaded, and otherwise from the kernel's command line.
 *
 * A module joins when its init has returned, and leaves when its exit has.
 */
#define pr_fmt(fmt) "randmod: " fmt

#include <linux/adelie.h>
#include <linux/delay.h>
#include <linux/err.h>
#include <linux/export.h>
#include <linux/moduleparam.h>
#include <linux/security.h>
#include <linux/slab.h>

#include "alias.h"
#include "core.h"
#include "list.h"
#include "move.h"
#include "mover.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "adelie."

/* How long the end of the moves waits for calls to leave retired mappings and stacks */
#define DRAIN_TIMEOUT	HZ

/* From the command line, or else from Kconfig */
static const char *boot_names __ro_after_init =
	sizeof(CONFIG_ADELIE_MOVE) > 1 ? CONFIG_ADELIE_MOVE : NULL;

/* Guards the rest. Nests inside module_mutex, and outside adelie_lock. */
static DEFINE_MUTEX(policy_lock);
/* Debuggers look up the name "modules", and mean the kernel's list. */
static LIST_HEAD(settled_modules);
static struct adelie_list *in_force;
static bool with_stacks, with_dormancy;
static const struct module *author;

static void choose(void)
{
	adelie_choose(&settled_modules, with_stacks, with_dormancy);
	adelie_nudge_mover();
}

static void look_up(struct adelie_module *am)
{
	const struct adelie_entry *entry = adelie_entry_for(in_force, am->mod->name);
	const bool was_listed = am->listed_ms;

	WRITE_ONCE(am->listed_ms, adelie_entry_period(in_force, entry));
	if (am->listed_ms && !was_listed && adelie_obstacle(am))
		pr_warn("%s %s\n", am->mod->name, adelie_obstacle(am));
}

static bool is_loaded(const char *name)
{
	const struct adelie_module *am;

	list_for_each_entry(am, &settled_modules, node) {
		if (!strcmp(am->mod->name, name))
			return true;
	}
	return false;
}

static void say_what_waits(const struct adelie_list *old)
{
	if (!in_force->count)
		pr_warn("the list of modules is empty, so nothing moves\n");

	for (unsigned int i = 0; i < in_force->count; i++) {
		const struct adelie_entry *entry = &in_force->entries[i];
		const struct adelie_entry *before = adelie_entry_for(old, entry->pattern);

		if (!entry->excludes && adelie_entry_is_name(entry) && !is_loaded(entry->pattern) &&
		    (!before || before->excludes || strcmp(before->pattern, entry->pattern)))
			pr_info("%s is not loaded, and will move when it is\n", entry->pattern);
	}
}

/* Takes @list over, which may be NULL. */
static void enforce(struct adelie_list *list, bool stacks, bool dormancy)
{
	struct adelie_module *am;

	swap(in_force, list);
	with_stacks = stacks;
	with_dormancy = dormancy;

	list_for_each_entry(am, &settled_modules, node)
		look_up(am);
	if (in_force)
		say_what_waits(list);
	kvfree(list);
	choose();
}

static bool is_locked_down(const char *what)
{
	if (!security_locked_down(LOCKDOWN_MODULE_PARAMETERS))
		return false;
	pr_err("the kernel is locked down, so %s: change the configuration, and reboot\n", what);
	return true;
}

static int set_policy(const struct adelie_policy *policy)
{
	struct adelie_list *list __free(kvfree) = NULL;
	int err;

	list = adelie_parse_list(policy->names ?: boot_names ?: "all", policy->period_ms);
	if (IS_ERR(list))
		return PTR_ERR(no_free_ptr(list));

	if (in_force && (adelie_list_is_weaker(list, in_force) || policy->stacks < with_stacks) &&
	    is_locked_down("periods can only be shortened, entries added and stacks turned on"))
		return -EPERM;

	err = adelie_start_mover();
	if (!err)
		enforce(no_free_ptr(list), policy->stacks, policy->dormancy);
	return err;
}

/**
 * adelie_set_policy() - say which modules move from now on, and how
 * @policy: what is wanted
 * @mod: the caller, which calls adelie_withdraw_policy() before it goes
 *
 * Return: 0, or an error whose reason is in the log. Nothing has changed then.
 */
int adelie_set_policy(const struct adelie_policy *policy, const struct module *mod)
{
	int err;

	guard(mutex)(&policy_lock);
	err = set_policy(policy);
	if (err)
		return err;

	if (!author && boot_names && policy->names)
		pr_notice("module_names replaces adelie.move until randmod is unloaded\n");
	author = mod;
	return 0;
}
EXPORT_SYMBOL_GPL(adelie_set_policy);

static void drain(void)
{
	const unsigned long deadline = jiffies + DRAIN_TIMEOUT;
	struct adelie_stats stats;

	for (; time_before(jiffies, deadline); msleep(20)) {
		adelie_tidy(0);
		adelie_read_stats(&stats);
		if (stats.retired == stats.freed && stats.stacks_mapped == stats.stacks_unmapped)
			break;
	}
}

static void follow_command_line(void)
{
	struct adelie_list *list = NULL;

	if (boot_names)
		list = adelie_parse_list(boot_names, ADELIE_DEFAULT_PERIOD_MS);
	if (!IS_ERR_OR_NULL(list) && !adelie_start_mover()) {
		enforce(list, true, true);
		return;
	}

	if (list)
		pr_err("adelie.move cannot be followed, so nothing moves: correct it, or load randmod\n");
	if (!IS_ERR(list))
		kvfree(list);
	if (in_force) {
		adelie_stop_mover();
		enforce(NULL, false, false);
		drain();
	}
}

/**
 * adelie_withdraw_policy() - go back to the command line's policy, or to none
 */
void adelie_withdraw_policy(void)
{
	guard(mutex)(&policy_lock);
	author = NULL;
	follow_command_line();
}
EXPORT_SYMBOL_GPL(adelie_withdraw_policy);

/**
 * adelie_show_list() - the entries that are in force, as a line for sysfs
 * @page: where to put it
 * @kp: unused
 *
 * Return: its length.
 */
int adelie_show_list(char *page, const struct kernel_param *kp)
{
	guard(mutex)(&policy_lock);
	return adelie_print_list(in_force, page);
}
EXPORT_SYMBOL_GPL(adelie_show_list);

/* Whether unloading @mod would turn protection down under lockdown */
bool adelie_must_stay(const struct module *mod)
{
	guard(mutex)(&policy_lock);
	return mod == author && is_locked_down("randmod stays loaded");
}

/* Init has returned, and module_mutex is held. */
void adelie_module_settle(struct module *mod)
{
	struct adelie_module *am = mod->arch.adelie;

	if (!am->stays_home)
		adelie_settle_alias(am);

	guard(mutex)(&policy_lock);
	list_add_tail(&am->node, &settled_modules);
	look_up(am);
	if (am->listed_ms && !adelie_obstacle(am))
		choose();
	WRITE_ONCE(am->settled, true);
}

static int module_changed(struct notifier_block *nb, unsigned long state, void *data)
{
	struct adelie_module *am = ((struct module *)data)->arch.adelie;

	if (state != MODULE_STATE_GOING || !am->settled)
		return NOTIFY_DONE;

	guard(mutex)(&policy_lock);
	WRITE_ONCE(am->listed_ms, 0);
	if (am->rounds)
		choose();
	list_del(&am->node);
	return NOTIFY_OK;
}

static struct notifier_block module_notifier = {
	.notifier_call = module_changed,
};

static int set_boot_names(const char *text, const struct kernel_param *kp)
{
	if (system_state != SYSTEM_BOOTING)
		return -EPERM;
	boot_names = text;
	return 0;
}

static const struct kernel_param_ops move_ops = {
	.set	= set_boot_names,
	.get	= adelie_show_list,
};
module_param_cb(move, &move_ops, NULL, 0444);

static int __init adelie_policy_init(void)
{
	scoped_guard(mutex, &policy_lock)
		follow_command_line();
	return register_module_notifier(&module_notifier);
}
subsys_initcall(adelie_policy_init);
