// SPDX-License-Identifier: GPL-2.0-only
/*
 * /sys/kernel/split. As with an ordinary file, > replaces a list and >> adds to
 * it. Only a binary attribute gets to see how it was opened.
 */
#define pr_fmt(fmt) "split: " fmt

#include <linux/cleanup.h>
#include <linux/fs.h>
#include <linux/kobject.h>
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "split.h"

#define BYTE_ORDER_MARK	"\xef\xbb\xbf"
#define AFTER_FAILURE	(1L << 30)

struct list_file {
	struct bin_attribute attr;
	const struct split_list *list;
	/* The last file that was written from its start, which may be gone, and what it found */
	const struct file *writer;
	char *before;
	int length_before;
};

static DEFINE_MUTEX(write_lock);

static ssize_t read_list(struct file *file, struct kobject *kobj, struct bin_attribute *attr,
			 char *buffer, loff_t offset, size_t size)
{
	const struct split_list *list = container_of(attr, struct list_file, attr)->list;
	char *page = (char *)get_zeroed_page(GFP_KERNEL);
	ssize_t length;

	if (!page)
		return -ENOMEM;
	length = memory_read_from_buffer(buffer, size, &offset, page, list->show(page));
	free_page((unsigned long)page);
	return length;
}

static int store_text(const struct split_list *list, const char *buffer, size_t size, bool append)
{
	char *text __free(kfree) = kmemdup_nul(buffer, size, GFP_KERNEL);
	char **words;
	int count, error;

	if (!text)
		return -ENOMEM;
	if (strlen(text) != size)
		return -EINVAL;

	memset(text, ' ', str_has_prefix(text, BYTE_ORDER_MARK));
	words = argv_split(GFP_KERNEL, strreplace(text, ',', ' '), &count);
	if (!words)
		return -ENOMEM;
	error = list->store(words, count, append);
	argv_free(words);
	return error;
}

/*
 * A shell makes one write for each line. So that a bad line leaves the list as
 * it was, a failed write undoes the earlier ones through the same open file, and
 * moves the file's position to where later ones fail too.
 */
static ssize_t write_list(struct file *file, struct kobject *kobj, struct bin_attribute *attr,
			  char *buffer, loff_t offset, size_t size)
{
	struct list_file *state = container_of(attr, struct list_file, attr);
	const struct split_list *list = state->list;
	/* sysfs cuts a longer write to a page, perhaps within an entry. */
	int error = -E2BIG;

	if (offset == AFTER_FAILURE)
		return -EINVAL;

	guard(mutex)(&write_lock);
	if (!offset) {
		state->writer = file;
		state->length_before = list->show(state->before);
	}
	if (size < PAGE_SIZE)
		error = store_text(list, buffer, size, offset || (file->f_flags & O_APPEND));
	if (!error)
		return size;

	if (error == -E2BIG)
		pr_notice_ratelimited("%s takes %d entries, and %lu bytes at a time.\n",
				      attr->attr.name, SPLIT_LIST_MAX, PAGE_SIZE - 1);
	if (offset && state->writer == file)
		store_text(list, state->before, state->length_before, false);
	file->f_pos = AFTER_FAILURE;
	return error;
}

#define LIST_FILE(_name, _list) {				\
	.attr = __BIN_ATTR(_name, 0644, read_list, write_list, 0),	\
	.list = &(_list),					\
}

static struct list_file list_files[] = {
	LIST_FILE(hdn_uid_list, split_uids),
#ifdef CONFIG_NET
	LIST_FILE(hdn_napi_if_list, split_interfaces),
#endif
};

static int __init add_files(void)
{
	struct kobject *folder = kobject_create_and_add("split", kernel_kobj);
	int error = folder ? 0 : -ENOMEM;

	for (int i = 0; !error && i < ARRAY_SIZE(list_files); i++) {
		struct list_file *state = &list_files[i];

		state->before = (char *)get_zeroed_page(GFP_KERNEL);
		error = state->before ? sysfs_create_bin_file(folder, &state->attr) : -ENOMEM;
	}
	return error;
}
late_initcall(add_files);
