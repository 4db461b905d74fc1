/* SPDX-License-Identifier: BSD-2-Clause */
/* Discovery. A port address is where an endpoint can be: a device, a port of it, and an address. */
#ifndef KEEL_NIC_PORT_ADDR_H
#define KEEL_NIC_PORT_ADDR_H

#include <net/if.h>

#include "nic/identity.h"
#include "util/addr.h"

struct keel_port_addr {
	struct keel_nic_caps caps;
	struct keel_identity identity;
	uint8_t port;
	struct ibv_port_attr port_attr;
	union keel_addr addr;
	unsigned int prefix_bits;
	char interface[IF_NAMESIZE]; /* empty for AF_IB */
	/* Addresses that reach each other without a router share this name: 192.0.2.0/24, say. */
	char network[96];
	int distance; /* from the process's CPUs; 0 with only one device */
};

struct keel_port_addrs {
	struct keel_port_addr *item;
	size_t count;
};

/*
 * Finds the usable port addresses, best first, of all devices or of the one named. What is skipped
 * is logged at info level, with the reason. Finding none is no error.
 */
int keel_port_addrs_discover(struct keel_port_addrs *port_addrs, const char *device_name);
/* The same for all devices, with ports that are down, and in an order that ignores locality. */
int keel_port_addrs_list_all(struct keel_port_addrs *port_addrs);
void keel_port_addrs_free(struct keel_port_addrs *port_addrs);

/* The entry with this address; for NULL or a wildcard the first that fits. NULL if none does. */
const struct keel_port_addr *keel_port_addrs_find(const struct keel_port_addrs *port_addrs,
						  const union keel_addr *addr);

/* Whether `dest` is on the same network, or the kernel would route to it from this address. */
bool keel_port_addr_reaches(const struct keel_port_addr *port_addr, const union keel_addr *dest);

#endif
