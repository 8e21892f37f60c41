// SPDX-License-Identifier: GPL-2.0-only
/* /sys/module/NAME/randmod/ for each module, and the totals in debugfs. */
#define pr_fmt(fmt) "adelie: " fmt

#include <linux/adelie.h>
#include <linux/cleanup.h>
#include <linux/debugfs.h>
#include <linux/fault-inject.h>
#include <linux/fs.h>
#include <linux/int_log.h>
#include <linux/kallsyms.h>
#include <linux/security.h>
#include <linux/seq_file.h>
#include <linux/sysfs.h>

#include "dormancy.h"
#include "generation.h"
#include "home.h"
#include "mapper.h"
#include "move.h"
#include "place.h"

/* Anyone may read the next three, so they take no lock, and wake no module. */
static ssize_t state_show(struct module_attribute *attr, struct module_kobject *mk, char *buf)
{
	const struct adelie_module *am = mk->mod->arch.adelie;

	if (adelie_obstacle(am))
		return sysfs_emit(buf, "%s: %s\n", am->stays_home ? "home" : "fixed", adelie_obstacle(am));
	if (!READ_ONCE(am->settled))
		return sysfs_emit(buf, "loading\n");
	if (!READ_ONCE(am->rounds))
		return sysfs_emit(buf, "unlisted: is not on the list: add it to module_names or adelie.move\n");
	if (READ_ONCE(am->stalled))
		return sysfs_emit(buf, "stalled: skipped its last move for want of memory or addresses\n");
	return sysfs_emit(buf, adelie_current(am) ? "moving\n" : "dormant\n");
}

static ssize_t period_ms_show(struct module_attribute *attr, struct module_kobject *mk, char *buf)
{
	const struct adelie_module *am = mk->mod->arch.adelie;
	const unsigned int period_ms = READ_ONCE(am->rounds) * READ_ONCE(adelie_round_ms);

	return sysfs_emit(buf, "%u\n", period_ms ?: READ_ONCE(am->listed_ms));
}

static ssize_t bits_show(struct module_attribute *attr, struct module_kobject *mk, char *buf)
{
	const struct adelie_module *am = adelie_far(mk->mod);
	const u64 places = am ? adelie_count_places(adelie_route(am)) : adelie_count_homes();
	const int shift = max(fls64(places) - 32, 0);
	/* intlog2() takes 32 bits, and has 24 after the point. */
	const unsigned int tenths = 10 * shift + DIV_ROUND_CLOSEST(10ULL * intlog2(places >> shift), SZ_16M);

	return sysfs_emit(buf, "%u.%u\n", tenths / 10, tenths % 10);
}

/* Whoever checks that a module moves should see it do so. */
static ssize_t moves_show(struct module_attribute *attr, struct module_kobject *mk, char *buf)
{
	adelie_use(mk->mod->arch.adelie);
	return sysfs_emit(buf, "%llu\n", READ_ONCE(mk->mod->arch.adelie->moves));
}

/* Anyone may read this, so it must not take the lock that a move needs. */
static ssize_t oldest_ms_show(struct module_attribute *attr, struct module_kobject *mk, char *buf)
{
	ktime_t since = READ_ONCE(mk->mod->arch.adelie->oldest_retired_at);

	return sysfs_emit(buf, "%lld\n", since ? ktime_ms_delta(ktime_get(), since) : 0);
}

/**
 * adelie_may_show_addresses() - whether a file may say where code and stacks are now
 * @file: the file
 *
 * Its opener must be one whom kallsyms tells addresses, and the kernel's memory
 * must not be confidential.
 *
 * Return: 0 or -EPERM.
 */
int adelie_may_show_addresses(const struct file *file)
{
	return kallsyms_show_value(file->f_cred) ? security_locked_down(LOCKDOWN_KCORE) : -EPERM;
}

/* Only a binary attribute gets to see its file. The text is read at once, or not at all. */
static ssize_t base_read(struct file *file, struct kobject *kobj, struct bin_attribute *attr,
			 char *buf, loff_t pos, size_t count)
{
	const struct module_kobject *mk = container_of(kobj, struct module_kobject, kobj);
	const struct adelie_module *am = mk->mod->arch.adelie;
	char text[sizeof("0x0123456789abcdef\n")];
	int err = adelie_may_show_addresses(file);

	if (err)
		return err;

	guard(adelie)();
	adelie_use(am);
	snprintf(text, sizeof(text), "%#lx\n",
		 adelie_route(am)->segments[MOD_TEXT].home + adelie_vault.deltas[adelie_current(am)]);
	return memory_read_from_buffer(buf, count, &pos, text, strlen(text));
}

static ssize_t unencrypted_functions_show(struct module_attribute *attr,
					  struct module_kobject *mk, char *buf)
{
	return sysfs_emit(buf, "%u\n", mk->mod->arch.adelie->unencrypted);
}

static ssize_t shuffled_sections_show(struct module_attribute *attr, struct module_kobject *mk,
				      char *buf)
{
	return sysfs_emit(buf, "%u\n", mk->mod->arch.adelie->shuffled);
}

static struct module_attribute state_attr = __ATTR_RO(state);
static struct module_attribute period_ms_attr = __ATTR_RO(period_ms);
static struct module_attribute bits_attr = __ATTR_RO(bits);
static struct module_attribute shuffled_attr = __ATTR_RO(shuffled_sections);
static struct module_attribute moves_attr = __ATTR_RO(moves);
static struct module_attribute oldest_ms_attr = __ATTR_RO(oldest_ms);
static struct module_attribute unencrypted_attr = __ATTR_RO(unencrypted_functions);

static struct attribute *home_attrs[] = {
	&state_attr.attr,
	&period_ms_attr.attr,
	&bits_attr.attr,
	&shuffled_attr.attr,
	NULL
};

static const struct attribute_group home_group = {
	.name		= "randmod",
	.attrs		= home_attrs,
};

static struct attribute *randmod_attrs[] = {
	&state_attr.attr,
	&period_ms_attr.attr,
	&bits_attr.attr,
	&shuffled_attr.attr,
	&moves_attr.attr,
	&oldest_ms_attr.attr,
	&unencrypted_attr.attr,
	NULL
};

static BIN_ATTR_ADMIN_RO(base, 0);

static struct bin_attribute *randmod_bin_attrs[] = {
	&bin_attr_base,
	NULL
};

static const struct attribute_group randmod_group = {
	.name		= "randmod",
	.attrs		= randmod_attrs,
	.bin_attrs	= randmod_bin_attrs,
};

static ssize_t other_id_read(struct file *file, struct kobject *kobj, struct bin_attribute *attr,
			     char *buf, loff_t pos, size_t count)
{
	const ssize_t size = sysfs_bin_attr_simple_read(file, kobj, attr, buf, pos, count);

	if (size > 0 && pos + size == attr->size)
		buf[size - 1] ^= 0xff;
	return size;
}

/*
 * perf takes the file that has a module's build ID for its layout in memory, which
 * with a section for each function it is not. Finding no such file, it asks kallsyms.
 * The note in memory stays as it is, for the debuggers that place each section.
 */
void adelie_show_note(const struct module *mod, struct bin_attribute *note)
{
	if (mod->arch.adelie->movable && !strcmp(note->attr.name, ".note.gnu.build-id"))
		note->read = other_id_read;
}

static int module_changed(struct notifier_block *nb, unsigned long state, void *data)
{
	struct module *mod = data;
	struct adelie_module *am = mod->arch.adelie;
	const struct attribute_group *group = am->stays_home ? &home_group : &randmod_group;

	if (state == MODULE_STATE_LIVE) {
		am->has_sysfs = !sysfs_create_group(&mod->mkobj.kobj, group);
		if (!am->has_sysfs)
			pr_warn("%s: could not create its randmod directory\n", mod->name);
	} else if (state == MODULE_STATE_GOING && am->has_sysfs) {
		sysfs_remove_group(&mod->mkobj.kobj, group);
	}
	return NOTIFY_OK;
}

static struct notifier_block module_notifier = {
	.notifier_call = module_changed,
};

static int stats_show(struct seq_file *m, void *unused)
{
	struct adelie_stats stats;

	adelie_read_stats(&stats);
	seq_printf(m, "retired %llu\nfreed %llu\nmappings %lu\ntable_pages %lu\n",
		   stats.retired, stats.freed, stats.mappings, stats.table_pages);
	seq_printf(m, "rounds %llu\nflushes %llu\nmigrations %llu\n",
		   stats.rounds, stats.flushes, stats.migrations);
	seq_printf(m, "barriers %llu\ndormant %lu\nwakings %llu\n",
		   stats.barriers, stats.dormant, stats.wakings);
	seq_printf(m, "stacks_mapped %llu\nstacks_unmapped %llu\nstacks_missed %llu\n",
		   stats.stacks_mapped, stats.stacks_unmapped, stats.stacks_missed);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(stats);

static int __init adelie_sysfs_init(void)
{
	struct dentry *dir = debugfs_create_dir("adelie", NULL);

	debugfs_create_file("stats", 0400, dir, NULL, &stats_fops);
	fault_create_debugfs_attr("fail_alloc", dir, &adelie_fail_alloc);
	return register_module_notifier(&module_notifier);
}
subsys_initcall(adelie_sysfs_init);
