// SPDX-License-Identifier: GPL-2.0-only
/*
 * Moves modules for as long as it is loaded:
 *
 *	modprobe randmod module_names=e1000,e1000e rand_period=20
 *
 * The parameters and the statistics in the log are those of the appendix of
 * "Adelie: Continuous Address Space Layout Re-randomization for Linux Drivers".
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/workqueue.h>

#define MAX_PERIOD_MS		60000
#define REPORT_INTERVAL		(5 * HZ)
/* How long rmmod waits for calls to leave retired mappings, before its report */
#define DRAIN_TIMEOUT		HZ

static char *module_names;
module_param(module_names, charp, 0444);
MODULE_PARM_DESC(module_names, "The loaded modules to move, separated by commas");

static unsigned int rand_period = 20;

static int set_period(const char *text, const struct kernel_param *kp)
{
	unsigned int ms;

	if (kstrtouint(text, 10, &ms) || ms < 1 || ms > MAX_PERIOD_MS) {
		pr_err("rand_period is \"%.32s\": give a whole number of milliseconds, from 1 to %d\n",
		       text, MAX_PERIOD_MS);
		return -EINVAL;
	}
	rand_period = ms;
	return 0;
}

static const struct kernel_param_ops period_ops = {
	.set = set_period,
	.get = param_get_uint,
};
module_param_cb(rand_period, &period_ops, &rand_period, 0444);
MODULE_PARM_DESC(rand_period, "Milliseconds between moves (default: 20)");

static struct module **targets;
static unsigned int nr_targets;
static struct task_struct *mover;
static unsigned long rounds;
static u64 freed_before;

static void report(void)
{
	struct adelie_stats stats;

	adelie_read_stats(&stats);
	/* Without pr_fmt(), so that the lines are the appendix's */
	_printk(KERN_INFO "-----\n");
	_printk(KERN_INFO "Randomized %lu times\n", READ_ONCE(rounds));
	_printk(KERN_INFO "SMR Retire: %llu\n", stats.retired - freed_before);
	_printk(KERN_INFO "SMR Free: %llu\n", stats.freed - freed_before);
	_printk(KERN_INFO "SMR Delta: %llu\n", stats.retired - stats.freed);
}

/* Not in the mover's thread, where a slow console would hold up the moves */
static void reporter_fn(struct work_struct *work)
{
	report();
	schedule_delayed_work(to_delayed_work(work), REPORT_INTERVAL);
}

static DECLARE_DELAYED_WORK(reporter, reporter_fn);

/* Returns false if the thread is to stop. */
static bool sleep_until(ktime_t *when)
{
	do {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop()) {
			__set_current_state(TASK_RUNNING);
			return false;
		}
	} while (schedule_hrtimeout(when, HRTIMER_MODE_ABS));

	return true;
}

static int mover_fn(void *unused)
{
	const ktime_t period = ms_to_ktime(rand_period);
	ktime_t next = ktime_get() + period;

	while (sleep_until(&next)) {
		if (adelie_move(targets, nr_targets))
			pr_warn_ratelimited("out of memory: a module skipped a move\n");
		WRITE_ONCE(rounds, rounds + 1);

		/*
		 * Keep to the beat, but never catch up on lost rounds, and
		 * always leave other tasks a quarter of a period.
		 */
		next = max(next + period, ktime_get() + period / 4);
	}
	return 0;
}

static int add_target(char *name)
{
	struct module *mod;
	const char *why;

	mod = adelie_get(strreplace(name, '-', '_'), &why);
	if (!mod) {
		pr_err("%.64s %s\n", name, why);
		return -EINVAL;
	}

	for (unsigned int i = 0; i < nr_targets; i++) {
		if (targets[i] == mod) {
			module_put(mod);
			return 0;
		}
	}
	targets[nr_targets++] = mod;
	return 0;
}

/* Reports every name that is wrong, not only the first. */
static int get_targets(void)
{
	char *names __free(kfree) = kstrdup(module_names ?: "", GFP_KERNEL);
	char *name, *rest = names;
	int err = 0;

	if (!names)
		return -ENOMEM;

	/* A name and its comma take at least two characters. */
	targets = kcalloc(strlen(names) / 2 + 1, sizeof(*targets), GFP_KERNEL);
	if (!targets)
		return -ENOMEM;

	while ((name = strsep(&rest, ", "))) {
		if (*name)
			err = add_target(name) ?: err;
	}
	if (!err && !nr_targets) {
		pr_err("no module to move: name some, as in module_names=e1000,e1000e\n");
		return -EINVAL;
	}
	return err;
}

static void put_targets(void)
{
	while (nr_targets)
		module_put(targets[--nr_targets]);
	kfree(targets);
}

static int __init randmod_init(void)
{
	struct adelie_stats stats;
	int err = get_targets();

	if (err)
		goto put;

	adelie_read_stats(&stats);
	freed_before = stats.freed;

	mover = kthread_create(mover_fn, NULL, "randmod");
	if (IS_ERR(mover)) {
		err = PTR_ERR(mover);
		goto put;
	}
	/* A user who keeps every CPU busy must not be able to delay a move. */
	sched_set_fifo_low(mover);
	wake_up_process(mover);

	_printk(KERN_INFO "Randomize: kthread started\n");
	schedule_delayed_work(&reporter, REPORT_INTERVAL);
	return 0;

put:
	put_targets();
	return err;
}

static void __exit randmod_exit(void)
{
	unsigned long deadline;
	struct adelie_stats stats;

	kthread_stop(mover);
	cancel_delayed_work_sync(&reporter);

	for (deadline = jiffies + DRAIN_TIMEOUT; time_before(jiffies, deadline); msleep(20)) {
		adelie_read_stats(&stats);
		if (stats.retired == stats.freed)
			break;
	}
	report();
	put_targets();
}

module_init(randmod_init);
module_exit(randmod_exit);

MODULE_DESCRIPTION("Moves modules to new random addresses periodically");
MODULE_LICENSE("GPL");
