// SPDX-License-Identifier: GPL-2.0-only
/*
 * Moves modules for as long as it is loaded:
 *
 *	modprobe randmod module_names=e1000,e1000e rand_period=20
 *
 * The parameters can be written later, in /sys/module/randmod/parameters/.
 * The first two, and the statistics in the log, are those of the appendix of
 * "Adelie: Continuous Address Space Layout Re-randomization for Linux Drivers".
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/adelie.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/workqueue.h>

#define REPORT_INTERVAL		(5 * HZ)

static struct adelie_stats at_start;

/* Under kernel_param_lock() */
static struct adelie_policy policy = {
	.period_ms	= ADELIE_DEFAULT_PERIOD_MS,
	.stacks		= 1,
	.dormancy	= 1,
};
static unsigned int log_stats;
static bool started;

static void report(void)
{
	struct adelie_stats stats;

	adelie_read_stats(&stats);
	/* Without pr_fmt(), so that the lines are the appendix's */
	_printk(KERN_INFO "-----\n");
	_printk(KERN_INFO "Randomized %llu times\n", stats.rounds - at_start.rounds);
	_printk(KERN_INFO "SMR Retire: %llu\n", stats.retired - at_start.freed);
	_printk(KERN_INFO "SMR Free: %llu\n", stats.freed - at_start.freed);
	_printk(KERN_INFO "SMR Delta: %llu\n", stats.retired - stats.freed);
	_printk(KERN_INFO "Stack Alloc: %llu\n", stats.stacks_mapped - at_start.stacks_unmapped);
	_printk(KERN_INFO "Stack Free: %llu\n", stats.stacks_unmapped - at_start.stacks_unmapped);
	_printk(KERN_INFO "Stack Delta: %llu\n", stats.stacks_mapped - stats.stacks_unmapped);
}

/* Not in the mover's thread, where a slow console would hold up the moves */
static void reporter_fn(struct work_struct *work)
{
	if (!READ_ONCE(log_stats))
		return;
	report();
	schedule_delayed_work(to_delayed_work(work), REPORT_INTERVAL);
}

static DECLARE_DELAYED_WORK(reporter, reporter_fn);

/* After a change to any parameter */
static int apply(void)
{
	int err = started ? adelie_set_policy(&policy, THIS_MODULE) : 0;

	if (!err && started && log_stats)
		schedule_delayed_work(&reporter, REPORT_INTERVAL);
	return err;
}

static int set_names(const char *text, const struct kernel_param *kp)
{
	const char *names;
	int err;

	/* sysfs cuts a write after a page, and the rest would come as a list of its own. */
	if (started && strlen(text) >= PAGE_SIZE) {
		pr_err("the list is too long for sysfs: use patterns, or give it to modprobe\n");
		return -E2BIG;
	}
	names = kstrdup(text, GFP_KERNEL);
	if (!names)
		return -ENOMEM;

	swap(policy.names, names);
	err = apply();
	if (err)
		swap(policy.names, names);
	kfree(names);
	return err;
}

/* After the module's exit function, or after a load that failed */
static void free_names(void *unused)
{
	kfree(policy.names);
}

static const struct kernel_param_ops names_ops = {
	.set	= set_names,
	.get	= adelie_show_list,
	.free	= free_names,
};
module_param_cb(module_names, &names_ops, NULL, 0644);
MODULE_PARM_DESC(module_names, "The modules to move, as in all,-kvm*,e1000e:5 (default: adelie.move, or all)");

static int set_number(const char *text, const struct kernel_param *kp, unsigned int least,
		      unsigned int most, const char *advice)
{
	unsigned int *number = kp->arg, old = *number, new;
	int err;

	if (kstrtouint(text, 10, &new) || new < least || new > most) {
		pr_err("%s is \"%.*s\": give %s\n", kp->name, min_t(int, strcspn(text, "\n"), 32),
		       text, advice);
		return -EINVAL;
	}
	WRITE_ONCE(*number, new);
	err = apply();
	if (err)
		WRITE_ONCE(*number, old);
	return err;
}

static int set_period(const char *text, const struct kernel_param *kp)
{
	return set_number(text, kp, 1, ADELIE_MAX_PERIOD_MS,
			  "a whole number of milliseconds, from 1 to " __stringify(ADELIE_MAX_PERIOD_MS));
}

static const struct kernel_param_ops period_ops = {
	.set	= set_period,
	.get	= param_get_uint,
};
module_param_cb(rand_period, &period_ops, &policy.period_ms, 0644);
MODULE_PARM_DESC(rand_period, "Milliseconds between moves, where an entry gives none (default: 20)");

static int set_switch(const char *text, const struct kernel_param *kp)
{
	return set_number(text, kp, 0, 1, "0 or 1");
}

static const struct kernel_param_ops switch_ops = {
	.set	= set_switch,
	.get	= param_get_uint,
};
module_param_cb(randomize_stack, &switch_ops, &policy.stacks, 0644);
MODULE_PARM_DESC(randomize_stack, "1 to run calls on stacks that change too (default), or 0");
module_param_cb(dormancy, &switch_ops, &policy.dormancy, 0644);
MODULE_PARM_DESC(dormancy, "1 to unmap a module while nobody calls it (default), or 0 to move it");
module_param_cb(log_stats, &switch_ops, &log_stats, 0644);
MODULE_PARM_DESC(log_stats, "1 to log the statistics every five seconds, or 0 for only at the end (default)");

static int __init randmod_init(void)
{
	int err;

	adelie_read_stats(&at_start);

	kernel_param_lock(THIS_MODULE);
	started = true;
	err = apply();
	started = !err;
	kernel_param_unlock(THIS_MODULE);

	if (!err)
		_printk(KERN_INFO "Randomize: kthread started\n");
	return err;
}

static void __exit randmod_exit(void)
{
	kernel_param_lock(THIS_MODULE);
	started = false;
	kernel_param_unlock(THIS_MODULE);

	cancel_delayed_work_sync(&reporter);
	adelie_withdraw_policy();
	report();
}

module_init(randmod_init);
module_exit(randmod_exit);

MODULE_DESCRIPTION("Moves modules to new random addresses periodically");
MODULE_LICENSE("GPL");
