// SPDX-License-Identifier: GPL-2.0-only
/*
 * The interface probe0, which receives a packet when it is told to, and a
 * protocol that logs how the packet got to it.
 */
#include <linux/etherdevice.h>
#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <net/busy_poll.h>

#include "probe.h"

#define ANSWER 42

enum { BY_NAPI, BY_BACKLOG, BY_BUSY_POLL };

static const char * const tags[] = { "napi", "backlog", "busy-poll" };
static struct net_device *device;
static struct napi_struct napi;
static const char *tag;
static atomic_t waiting;

static struct sk_buff *make_packet(void)
{
	struct sk_buff *skb = netdev_alloc_skb(device, ETH_ZLEN);
	struct ethhdr *header = skb_put_zero(skb, ETH_ZLEN);

	header->h_proto = htons(ETH_P_802_EX1);
	skb->protocol = eth_type_trans(skb, device);
	return skb;
}

static int poll_device(struct napi_struct *polled, int budget)
{
	int done = atomic_xchg(&waiting, 0);

	if (done)
		napi_gro_receive(polled, make_packet());
	napi_complete_done(polled, done);
	return done;
}

static int take_packet(struct sk_buff *skb, struct net_device *dev, struct packet_type *type,
		       struct net_device *original)
{
	probe_trace(tag, NULL);
	consume_skb(skb);
	return NET_RX_SUCCESS;
}

static struct packet_type protocol = { .type = htons(ETH_P_802_EX1), .func = take_packet };

long probe_receive(unsigned long how)
{
	if (how >= ARRAY_SIZE(tags))
		return -EINVAL;
	tag = tags[how];
	atomic_set(&waiting, how != BY_BACKLOG);

	if (how == BY_BUSY_POLL) {
		napi_busy_loop(napi.napi_id, NULL, NULL, false, BUSY_POLL_BUDGET);
		return 0;
	}
	local_bh_disable();
	if (how == BY_NAPI)
		napi_schedule(&napi);
	else
		netif_rx(make_packet());
	local_bh_enable();
	return 0;
}

/* The interpreter jumps through a table of labels. */
long probe_filter(unsigned long unused)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_IMM, ANSWER / 2),
		BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 2),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};
	struct sock_fprog_kern source = { ARRAY_SIZE(code), code };
	struct bpf_prog *program;
	long result = bpf_prog_create(&program, &source);

	if (result)
		return result;
	result = bpf_prog_run_pin_on_cpu(program, NULL);
	bpf_prog_destroy(program);
	return result;
}

static const struct net_device_ops operations;

int probe_net_init(void)
{
	int error;

	device = alloc_netdev(0, "probe%d", NET_NAME_ENUM, ether_setup);
	if (!device)
		return -ENOMEM;
	device->netdev_ops = &operations;
	netif_napi_add(device, &napi, poll_device);
	error = register_netdev(device);
	if (error) {
		free_netdev(device);
		return error;
	}
	napi_enable(&napi);
	dev_add_pack(&protocol);

	/* The backlog takes packets only from a device that is up. */
	rtnl_lock();
	WARN_ON(dev_open(device, NULL));
	rtnl_unlock();
	return 0;
}

void probe_net_exit(void)
{
	dev_remove_pack(&protocol);
	napi_disable(&napi);
	unregister_netdev(device);
	free_netdev(device);
}
