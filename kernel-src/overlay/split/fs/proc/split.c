// SPDX-License-Identifier: GPL-2.0-only
/*
 * /proc/PID/split_harden. Its mode keeps it to the owner and root.
 */
#include <linux/fs.h>
#include <linux/string.h>
#include <linux/uaccess.h>
#include <linux/split.h>

#include "internal.h"

static ssize_t read_binding(struct file *file, char __user *buffer, size_t size, loff_t *offset)
{
	struct task_struct *task = get_proc_task(file_inode(file));
	bool bound;

	if (!task)
		return -ESRCH;
	bound = READ_ONCE(task->split_bound);
	put_task_struct(task);

	return simple_read_from_buffer(buffer, size, offset, bound ? "1\n" : "0\n", 2);
}

static ssize_t write_binding(struct file *file, const char __user *buffer, size_t size,
			     loff_t *offset)
{
	struct task_struct *task;
	char text[8] = {};
	char *value;
	int error;

	if (size >= sizeof(text))
		return -EINVAL;
	if (copy_from_user(text, buffer, size))
		return -EFAULT;
	value = strim(text);

	task = get_proc_task(file_inode(file));
	if (!task)
		return -ESRCH;
	if (!strcmp(value, "1"))
		error = split_bind_process(task);
	else if (!strcmp(value, "0"))
		error = READ_ONCE(task->split_bound) ? -EPERM : 0;
	else
		error = -EINVAL;
	put_task_struct(task);

	return error ?: size;
}

const struct file_operations proc_split_harden_operations = {
	.read = read_binding,
	.write = write_binding,
	.llseek = generic_file_llseek,
};
