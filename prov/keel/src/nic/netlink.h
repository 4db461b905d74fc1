/* SPDX-License-Identifier: BSD-2-Clause */
/* What rtnetlink says of interfaces, routes and neighbours. Callers serialise. */
#ifndef KEEL_NIC_NETLINK_H
#define KEEL_NIC_NETLINK_H

#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

struct nl_sock;

struct keel_netdev {
	uint32_t ifindex;
	char name[IF_NAMESIZE];
	uint8_t mac[ETH_ALEN]; /* zeros unless it is Ethernet */
	uint32_t mtu;
	bool enabled;
	bool carrier;
	uint32_t carrier_losses; /* includes losses that the kernel merged into one message */
};

struct keel_netlink_ops {
	void (*netdev_changed)(const struct keel_netdev *netdev);
	void (*addresses_changed)(void);
};

/* A socket for interface and address events; free it with libnl. Logs and gives NULL on failure. */
struct nl_sock *keel_netlink_listen(const struct keel_netlink_ops *ops);
/* Passes all waiting messages to the callbacks. False if some were lost. */
bool keel_netlink_drain(struct nl_sock *socket);

/* False if there is no such interface. */
bool keel_netdev_query(struct keel_netdev *netdev, uint32_t ifindex);

struct keel_route {
	uint8_t type;	    /* RTN_UNICAST, RTN_LOCAL, ... */
	in_addr_t next_hop; /* the gateway, or the destination itself */
};

/* The kernel's IPv4 route out of an interface. False if it has none. */
bool keel_route_query(struct keel_route *route, uint32_t ifindex, in_addr_t source, in_addr_t dest);

struct keel_neighbour {
	uint32_t ifindex;
	in_addr_t host;
	bool known;	/* `mac` can be used */
	bool confirmed; /* and the entry is not stale */
	uint8_t mac[ETH_ALEN];
};

/* Fills in the rest from the first two fields. */
void keel_neighbour_query(struct keel_neighbour *neighbour);

#endif
