/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NULL_IOCTL_H
#define NULL_IOCTL_H

#include <linux/ioctl.h>

#define NULL_IOCTL_NAME	"null_ioctl"
#define NULL_IOCTL_NOP	_IO(0xad, 0xe1)

#endif /* NULL_IOCTL_H */
