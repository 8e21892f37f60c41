// SPDX-License-Identifier: GPL-2.0-only
/* A livepatch that can move itself. It counts and drops what e1000e would send. */
#include <linux/livepatch.h>
#include <linux/module.h>
#include <linux/netdevice.h>

static unsigned long dropped;
module_param(dropped, ulong, 0444);

static netdev_tx_t patched_xmit(struct sk_buff *skb, struct net_device *dev)
{
	dropped++;
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static struct klp_func funcs[] = {
	{ .old_name = "e1000_xmit_frame", .new_func = patched_xmit },
	{}
};

static struct klp_object objects[] = {
	{ .name = "e1000e", .funcs = funcs },
	{}
};

static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objects };

static int __init patch_init(void)
{
	return klp_enable_patch(&patch);
}

static void __exit patch_exit(void)
{
}

module_init(patch_init);
module_exit(patch_exit);

MODULE_DESCRIPTION("Test livepatch of a real driver");
MODULE_INFO(livepatch, "Y");
MODULE_LICENSE("GPL");
