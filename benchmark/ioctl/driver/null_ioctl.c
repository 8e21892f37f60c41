// SPDX-License-Identifier: GPL-2.0-only
/*
 * A device whose one ioctl does nothing. Each call enters the module once and
 * calls nothing from there, so it costs a system call and one wrapped call.
 */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "null_ioctl.h"

#ifdef UNENCRYPTED
/* To measure the rest of Adelie without encryption */
#define __entry __attribute__((adelie_unencrypted))
#else
#define __entry
#endif

static long __entry null_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	return 0;
}

static const struct file_operations null_ioctl_fops = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= null_ioctl,
};

static struct miscdevice null_ioctl_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= NULL_IOCTL_NAME,
	.fops	= &null_ioctl_fops,
};
module_misc_device(null_ioctl_device);

MODULE_DESCRIPTION("An ioctl that does nothing, to measure the cost of a call");
MODULE_LICENSE("GPL");
