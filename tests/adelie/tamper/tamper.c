// SPDX-License-Identifier: GPL-2.0-only
/*
 * A module that has to stay at home, and acts on adelie_target.ko from there. Its
 * files are in /sys/kernel/debug/adelie_tamper/. Beside those of the other sources:
 *
 *	stacks		read: the target's stack pointer, and whether a call finds what
 *			the last one left there
 *	forge		write anything: a function of the target returns with a frame
 *			pointer that leads to the marker
 */
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>

#include "tamper.h"

#define SECRET	0x5ec2e75ec2e7UL

static struct dentry *dir;

/* It only says that it has run. */
void tamper_marker(void)
{
	pr_emerg("adelie_tamper: the marker was reached\n");
}

int tamper_scan(const char __user *text, size_t size, const char *format, ...)
{
	char line[128] = "";
	va_list values;
	int found;

	if (size >= sizeof(line) || copy_from_user(line, text, size))
		return 0;
	va_start(values, format);
	found = vsscanf(line, format, values);
	va_end(values);
	return found;
}

static int stacks_show(struct seq_file *m, void *unused)
{
	bool found;

	scoped_guard(irqsave) {
		target_leave_secret(SECRET);
		found = target_finds_secret(SECRET);
	}
	seq_printf(m, "pointer %#lx\nfinds_secret %d\n", target_stack(), found);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(stacks);

static ssize_t forge_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	target_forge_frame(tamper_marker);
	return size;
}
TAMPER_FILE(forge);

static int __init tamper_init(void)
{
	dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("stacks", 0400, dir, NULL, &stacks_fops);
	debugfs_create_file_unsafe("forge", 0200, dir, NULL, &forge_fops);
	tamper_add_peek_files(dir);
	tamper_add_overwrite_files(dir);
	return 0;
}
module_init(tamper_init);

MODULE_DESCRIPTION("Test module that tampers with the calls into another");
MODULE_LICENSE("GPL");
