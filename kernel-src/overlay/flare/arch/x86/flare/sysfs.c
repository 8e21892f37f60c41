// SPDX-License-Identifier: GPL-2.0-only
/* /sys/kernel/flare/, which exists if the cover is on, says what memory it takes. */
#include <linux/init.h>
#include <linux/kobject.h>
#include <linux/sysfs.h>

#include "dummies.h"

#define BYTES_ATTR(name, pages)								\
static ssize_t name##_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)	\
{											\
	return sysfs_emit(buf, "%lu\n", (pages) * PAGE_SIZE);				\
}											\
static struct kobj_attribute name##_attr = __ATTR_RO_MODE(name, 0400)

BYTES_ATTR(dummy_bytes, FLARE_NR_TABLES);
BYTES_ATTR(split_bytes, flare_split_tables);
BYTES_ATTR(direct_map_bytes, flare_direct_map_tables);
BYTES_ATTR(vmemmap_bytes, flare_vmemmap_tables);
BYTES_ATTR(window_bytes, READ_ONCE(flare_window_tables));

static struct attribute *attributes[] = {
	&dummy_bytes_attr.attr,
	&split_bytes_attr.attr,
	&direct_map_bytes_attr.attr,
	&vmemmap_bytes_attr.attr,
	&window_bytes_attr.attr,
	NULL
};

static const struct attribute_group group = { .name = "flare", .attrs = attributes };

static int __init flare_sysfs_init(void)
{
	return flare_enabled ? sysfs_create_group(kernel_kobj, &group) : 0;
}
late_initcall(flare_sysfs_init);
