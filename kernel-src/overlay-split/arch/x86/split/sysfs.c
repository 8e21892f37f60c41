// SPDX-License-Identifier: GPL-2.0-only
/*
 * /sys/kernel/split. As with an ordinary file, > replaces a list and >> adds to
 * it. Only a binary attribute gets to see how it was opened.
 */
#define pr_fmt(fmt) "split: " fmt

#include <linux/cleanup.h>
#include <linux/fs.h>
#include <linux/kobject.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "split.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static ssize_t read_list(struct file *file, struct kobject *kobj, struct bin_attribute *attr,
			 char *buffer, loff_t offset, size_t size)
{
	const struct split_list *list = attr->private;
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

static ssize_t write_list(struct file *file, struct kobject *kobj, struct bin_attribute *attr,
			  char *buffer, loff_t offset, size_t size)
{
	/* sysfs cuts a longer write to a page, perhaps within an entry. */
	int error = -E2BIG;

	if (size < PAGE_SIZE)
		error = store_text(attr->private, buffer, size,
				   offset || (file->f_flags & O_APPEND));
	if (error == -E2BIG)
		pr_notice_ratelimited("%s takes %d entries, and %lu bytes at a time.\n",
				      attr->attr.name, SPLIT_LIST_MAX, PAGE_SIZE - 1);
	return error ?: size;
}

#define LIST_FILE(_name, _list) (&(struct bin_attribute) {	\
	.attr = { .name = (_name), .mode = 0644 },		\
	.private = (void *)&(_list),				\
	.read = read_list,					\
	.write = write_list,					\
})

static struct bin_attribute *list_files[] = {
	LIST_FILE("hdn_uid_list", split_uids),
#ifdef CONFIG_NET
	LIST_FILE("hdn_napi_if_list", split_interfaces),
#endif
	NULL
};

static const struct attribute_group group = { .name = "split", .bin_attrs = list_files };

static int __init add_files(void)
{
	return sysfs_create_group(kernel_kobj, &group);
}
late_initcall(add_files);
