// SPDX-License-Identifier: GPL-2.0-only
/*
 * hdn_napi_if_list: what a listed interface receives goes through hardened code.
 *
 * The flag is on the device, so it follows a change of name or of namespace.
 * The file shows the namespace of whoever uses it. The RTNL guards the flags.
 */
#define pr_fmt(fmt) "split: " fmt

#include <linux/netdevice.h>
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>

#include "split.h"

static void set_bound(struct net_device *dev, bool bound)
{
	if (dev->split_bound == bound)
		return;

	if (bound)
		split_gate_get();
	WRITE_ONCE(dev->split_bound, bound);
	if (!bound)
		split_gate_put();
}

static bool is_wanted(struct net_device *dev, char **words, int count, bool append)
{
	for (int i = 0; i < count; i++) {
		if (__dev_get_by_name(dev_net(dev), words[i]) == dev)
			return true;
	}
	return append && dev->split_bound;
}

static int check_names(struct net *net, char **words, int count, bool append)
{
	struct net_device *dev;
	int wanted = 0;

	for (int i = 0; i < count; i++) {
		if (!__dev_get_by_name(net, words[i])) {
			pr_notice_ratelimited("\"%*pE\" is no interface. `ip link` lists them.\n",
					      (int)strnlen(words[i], 32), words[i]);
			return -ENODEV;
		}
	}
	for_each_netdev(net, dev)
		wanted += is_wanted(dev, words, count, append);
	return wanted > SPLIT_LIST_MAX ? -E2BIG : 0;
}

static int store_interfaces(char **words, int count, bool append)
{
	struct net *net = current->nsproxy->net_ns;
	struct net_device *dev;
	int error;

	rtnl_lock();
	error = check_names(net, words, count, append);
	if (!error) {
		for_each_netdev(net, dev)
			set_bound(dev, is_wanted(dev, words, count, append));
	}
	rtnl_unlock();
	return error;
}

static int show_interfaces(char *page)
{
	struct net_device *dev;
	int length = 0;

	rtnl_lock();
	for_each_netdev(current->nsproxy->net_ns, dev) {
		if (dev->split_bound)
			length += sysfs_emit_at(page, length, "%s\n", dev->name);
	}
	rtnl_unlock();
	return length;
}

const struct split_list split_interfaces = {
	.show = show_interfaces,
	.store = store_interfaces,
};

static int on_device_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);

	/* A device that only leaves its namespace is still registered. */
	if (event == NETDEV_UNREGISTER && dev->reg_state != NETREG_REGISTERED)
		set_bound(dev, false);
	return NOTIFY_DONE;
}

static struct notifier_block device_notifier = { .notifier_call = on_device_event };

static int __init watch_devices(void)
{
	return register_netdevice_notifier(&device_notifier);
}
device_initcall(watch_devices);
