// SPDX-License-Identifier: GPL-2.0-only
/*
 * Moves modules for as long as it is loaded:
 *
 *	modprobe randmod module_names=e1000,e1000e rand_period=20
 *
 * The parameters can be written later, in /sys/module/randmod/parameters/.
 * They and the statistics in the log are those of the appendix of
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
/* How long rmmod waits for calls to leave retired mappings and stacks, before its report */
#define DRAIN_TIMEOUT		HZ

/* Modules to move, each pinned */
struct targets {
	unsigned int count;
	struct module *mods[];
};

static unsigned int rand_period = 20;
static unsigned long rounds;
static struct adelie_stats at_start;

/* Under kernel_param_lock() */
static struct targets *targets;
static unsigned int randomize_stack = 1;
static unsigned int dormancy = 1;
static struct task_struct *mover;

/* After a change to any of those */
static void apply(void)
{
	if (mover)
		adelie_choose(targets->mods, targets->count, randomize_stack, dormancy);
}

static void put_targets(struct targets *list)
{
	while (list && list->count)
		module_put(list->mods[--list->count]);
	kfree(list);
}

static int add_target(struct targets *list, char *name)
{
	struct module *mod;
	const char *why;

	mod = adelie_get(strreplace(name, '-', '_'), &why);
	/* Pinned by itself, it could never be unloaded. */
	if (mod == THIS_MODULE) {
		module_put(mod);
		mod = NULL;
		why = "cannot move itself";
	}
	if (!mod) {
		pr_err("%.64s %s\n", name, why);
		return -EINVAL;
	}

	for (unsigned int i = 0; i < list->count; i++) {
		if (list->mods[i] == mod) {
			module_put(mod);
			return 0;
		}
	}
	list->mods[list->count++] = mod;
	return 0;
}

static int no_targets(void)
{
	pr_err("no module to move: name some, as in module_names=e1000,e1000e\n");
	return -EINVAL;
}

/* Reports every name that is wrong, and then changes nothing. */
static int set_names(const char *text, const struct kernel_param *kp)
{
	char *names __free(kfree) = kstrdup(text, GFP_KERNEL);
	char *name, *rest = names;
	struct targets *list;
	int err = 0;

	/* A name and its comma take at least two characters. */
	list = names ? kzalloc(struct_size(list, mods, strlen(names) / 2 + 1), GFP_KERNEL) : NULL;
	if (!list)
		return -ENOMEM;

	while ((name = strsep(&rest, ", \r\n"))) {
		if (*name)
			err = add_target(list, name) ?: err;
	}
	if (!err && !list->count)
		err = no_targets();

	if (!err) {
		swap(targets, list);
		apply();
	}
	put_targets(list);
	return err;
}

static int get_names(char *buf, const struct kernel_param *kp)
{
	int len = 0;

	for (unsigned int i = 0; targets && i < targets->count; i++)
		len += sysfs_emit_at(buf, len, "%s%s", i ? "," : "", targets->mods[i]->name);
	return len + sysfs_emit_at(buf, len, "\n");
}

/* After the module's exit function, or after a load that failed */
static void free_names(void *unused)
{
	put_targets(targets);
}

static const struct kernel_param_ops names_ops = {
	.set	= set_names,
	.get	= get_names,
	.free	= free_names,
};
module_param_cb(module_names, &names_ops, NULL, 0644);
MODULE_PARM_DESC(module_names, "The loaded modules to move, separated by commas");

static int set_period(const char *text, const struct kernel_param *kp)
{
	unsigned int ms;

	if (kstrtouint(text, 10, &ms) || ms < 1 || ms > MAX_PERIOD_MS) {
		pr_err("rand_period is \"%.*s\": give a whole number of milliseconds, from 1 to %d\n",
		       min_t(int, strcspn(text, "\n"), 32), text, MAX_PERIOD_MS);
		return -EINVAL;
	}
	WRITE_ONCE(rand_period, ms);
	if (mover)
		wake_up_process(mover);
	return 0;
}

static const struct kernel_param_ops period_ops = {
	.set	= set_period,
	.get	= param_get_uint,
};
module_param_cb(rand_period, &period_ops, &rand_period, 0644);
MODULE_PARM_DESC(rand_period, "Milliseconds between moves (default: 20)");

static int set_switch(const char *text, const struct kernel_param *kp)
{
	unsigned int on;

	if (kstrtouint(text, 10, &on) || on > 1) {
		pr_err("%s is \"%.*s\": give 0 or 1\n", kp->name,
		       min_t(int, strcspn(text, "\n"), 32), text);
		return -EINVAL;
	}
	*(unsigned int *)kp->arg = on;
	apply();
	return 0;
}

static const struct kernel_param_ops switch_ops = {
	.set	= set_switch,
	.get	= param_get_uint,
};
module_param_cb(randomize_stack, &switch_ops, &randomize_stack, 0644);
MODULE_PARM_DESC(randomize_stack, "1 to run calls on stacks that change too (default), or 0");
module_param_cb(dormancy, &switch_ops, &dormancy, 0644);
MODULE_PARM_DESC(dormancy, "1 to unmap a module while nobody calls it (default), or 0 to move it");

static void report(void)
{
	struct adelie_stats stats;

	adelie_read_stats(&stats);
	/* Without pr_fmt(), so that the lines are the appendix's */
	_printk(KERN_INFO "-----\n");
	_printk(KERN_INFO "Randomized %lu times\n", READ_ONCE(rounds));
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
	report();
	schedule_delayed_work(to_delayed_work(work), REPORT_INTERVAL);
}

static DECLARE_DELAYED_WORK(reporter, reporter_fn);

static ktime_t period(void)
{
	return ms_to_ktime(READ_ONCE(rand_period));
}

/*
 * Sleep until so many @halves of a period after @beat, and at least until
 * @earliest. A new period applies at once. Returns that time, or 0 if the thread
 * is to stop.
 */
static ktime_t sleep_until(ktime_t beat, unsigned int halves, ktime_t earliest)
{
	ktime_t end;

	do {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop()) {
			__set_current_state(TASK_RUNNING);
			return 0;
		}
		end = max(beat + period() * halves / 2, earliest);
	} while (schedule_hrtimeout(&end, HRTIMER_MODE_ABS));

	return end;
}

/* Its timer would wake a CPU that has nothing else to do. It stays within its affinity. */
static void follow_calls(void)
{
	static struct cpumask allowed;
	int cpu = adelie_better_cpu(&current->cpus_mask);

	if (cpu < 0)
		return;
	cpumask_copy(&allowed, &current->cpus_mask);
	set_cpus_allowed_ptr(current, cpumask_of(cpu));
	if (cpumask_equal(&current->cpus_mask, cpumask_of(cpu)))
		set_cpus_allowed_ptr(current, &allowed);
}

/*
 * The thread outranks every ordinary task. So it never catches up on lost rounds,
 * and rests for at least half as long as the last one took. What a call held up
 * during a round gets one more turn, half-way to the next.
 */
static int mover_fn(void *unused)
{
	ktime_t beat = ktime_get(), rested = beat, start, end;

	for (;;) {
		if (adelie_wait_for_work())
			beat = ktime_get();
		if (adelie_has_leftovers() && rested < beat + period() / 2 && sleep_until(beat, 1, 0))
			adelie_tidy(period());

		beat = sleep_until(beat, 2, rested);
		if (!beat)
			return 0;

		start = ktime_get();
		if (adelie_move(start, period()))
			pr_warn_ratelimited("out of memory: modules skipped a move\n");
		WRITE_ONCE(rounds, rounds + 1);
		end = ktime_get();
		rested = end + (end - start) / 2;
		follow_calls();
	}
}

static void set_mover(struct task_struct *task)
{
	kernel_param_lock(THIS_MODULE);
	mover = task;
	apply();
	kernel_param_unlock(THIS_MODULE);
}

static int __init randmod_init(void)
{
	struct task_struct *task;

	if (!READ_ONCE(targets))
		return no_targets();

	adelie_read_stats(&at_start);

	task = kthread_create(mover_fn, NULL, "randmod");
	if (IS_ERR(task))
		return PTR_ERR(task);
	/* A user who keeps every CPU busy must not be able to delay a move. */
	sched_set_fifo_low(task);
	set_mover(task);
	wake_up_process(task);

	_printk(KERN_INFO "Randomize: kthread started\n");
	schedule_delayed_work(&reporter, REPORT_INTERVAL);
	return 0;
}

static void __exit randmod_exit(void)
{
	struct task_struct *task = mover;
	struct adelie_stats stats;
	unsigned long deadline;

	set_mover(NULL);
	kthread_stop(task);
	adelie_choose(NULL, 0, false, false);
	cancel_delayed_work_sync(&reporter);

	for (deadline = jiffies + DRAIN_TIMEOUT; time_before(jiffies, deadline); msleep(20)) {
		adelie_tidy(0);
		adelie_read_stats(&stats);
		if (stats.retired == stats.freed && stats.stacks_mapped == stats.stacks_unmapped)
			break;
	}
	report();
}

module_init(randmod_init);
module_exit(randmod_exit);

MODULE_DESCRIPTION("Moves modules to new random addresses periodically");
MODULE_LICENSE("GPL");
