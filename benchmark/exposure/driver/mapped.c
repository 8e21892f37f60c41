// SPDX-License-Identifier: GPL-2.0-only
/* Tells root whether a kernel address is mapped: ioctl(fd, 0, address) returns 1 or 0. */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

static long mapped_ioctl(struct file *file, unsigned int cmd, unsigned long address)
{
	u8 byte;

	if (!capable(CAP_SYS_RAWIO))
		return -EPERM;
	if (cmd)
		return -ENOTTY;
	return !get_kernel_nofault(byte, (u8 *)address);
}

static const struct file_operations mapped_fops = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= mapped_ioctl,
};

static struct miscdevice mapped_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "mapped",
	.fops	= &mapped_fops,
	.mode	= 0600,
};
module_misc_device(mapped_device);

MODULE_DESCRIPTION("Whether an address is mapped, to measure how long one stays valid");
MODULE_LICENSE("GPL");
