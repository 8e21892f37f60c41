// SPDX-License-Identifier: GPL-2.0-only
/* Shows root the pointers that an open file leads to: one of ext4's, and one of the core's. */
#include <linux/fs.h>
#include <linux/module.h>

static int show(char *page, const struct kernel_param *kp)
{
	struct file *file = filp_open(kp->arg, O_RDONLY, 0);
	const struct file_operations *ops;
	int length;

	if (IS_ERR(file))
		return PTR_ERR(file);

	ops = file->f_op;
	length = sysfs_emit(page, "%lx %lx %lx\n%lx %lx\n", (long)ops->llseek, (long)ops->read_iter,
			    (long)ops->write_iter, (long)ops, (long)file_inode(file)->i_sb->s_type);
	filp_close(file, NULL);
	return length;
}

static const struct kernel_param_ops pointers_ops = { .get = show };
module_param_cb(ext4, &pointers_ops, "/etc/passwd", 0400);
module_param_cb(core, &pointers_ops, "/dev/null", 0400);

MODULE_DESCRIPTION("Pointers that could leak, for the LEAKS experiment");
MODULE_LICENSE("GPL");
