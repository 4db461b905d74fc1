/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's IP addresses, each with the port that rdma_cm gives for it. */
#ifndef KEEL_NIC_IFADDR_H
#define KEEL_NIC_IFADDR_H

#include <infiniband/verbs.h>
#include <net/if.h>
#include <rdma/fi_ext_keel.h>
#include <rdma/rdma_cma.h>

#include "util/addr.h"

struct keel_ifaddr {
	union keel_addr addr;
	unsigned int prefix_bits;
	char interface[IF_NAMESIZE];
	bool enabled;			 /* the interface has IFF_UP */
	bool running;			 /* and IFF_RUNNING */
	char device[IBV_SYSFS_NAME_MAX]; /* empty if none serves it */
	uint8_t port;
};

struct keel_ifaddrs {
	struct keel_ifaddr *item;
	size_t count;
};

/* Lists the addresses, except loopback ones, without their devices and ports. */
int keel_ifaddrs_list(struct keel_ifaddrs *addrs);
/* Fills in their devices and ports. */
int keel_ifaddrs_find_ports(struct keel_ifaddrs *addrs);
/* Whether a GID's interface has it as an IP address. */
bool keel_ifaddrs_have(const struct keel_ifaddrs *addrs, const struct fi_keel_address *address);
void keel_ifaddrs_free(struct keel_ifaddrs *addrs);

/* Sets `indexes` to the address's current keel_gids_indexes(), or to 0 if no port serves it. */
int keel_ifaddr_gid_indexes(struct rdma_event_channel *channel, union keel_addr addr,
			    uint64_t *indexes);

#endif
