/* SPDX-License-Identifier: BSD-2-Clause */
/* What rtnetlink says of interfaces. Callers serialise. */
#ifndef KEEL_NIC_NETLINK_H
#define KEEL_NIC_NETLINK_H

#include <net/ethernet.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

struct nl_sock;

struct keel_netdev {
	uint32_t ifindex;
	char name[IF_NAMESIZE];
	uint8_t mac[ETH_ALEN]; /* zeros unless it is Ethernet */
	bool enabled;
	bool carrier;
	uint32_t carrier_losses; /* it also counts those that the kernel merged into one message */
};

struct keel_netlink_ops {
	void (*netdev_changed)(const struct keel_netdev *netdev);
	void (*addresses_changed)(void);
};

/* A socket that hears of interfaces and addresses. NULL, with a log line, if there can be none. */
struct nl_sock *keel_netlink_listen(const struct keel_netlink_ops *ops);
void keel_netlink_close(struct nl_sock *socket);
int keel_netlink_fd(const struct nl_sock *socket);
/* Passes on all that is waiting. False if some was lost. */
bool keel_netlink_drain(struct nl_sock *socket);

/* False if there is no such interface. */
bool keel_netdev_query(struct keel_netdev *netdev, uint32_t ifindex);

#endif
