/* SPDX-License-Identifier: BSD-2-Clause */
/* Discovery. A site is where an endpoint can be: a device, one of its ports, and an address. */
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
	/* Sites that reach each other without a router share this name: 192.0.2.0/24, say. */
	char network[96];
	int distance; /* from the process's CPUs; 0 with only one device */
};

struct keel_port_addrs {
	struct keel_port_addr *item;
	size_t count;
};

/*
 * Finds the usable sites, best first, of all devices or of the one named. What is passed over is
 * logged at info level, with the reason. Finding none is no error.
 */
int keel_port_addrs_discover(struct keel_port_addrs *port_addrs, const char *device_name);
/* The same for all devices, with ports that are down, and in an order that ignores locality. */
int keel_port_addrs_list_all(struct keel_port_addrs *port_addrs);
void keel_port_addrs_free(struct keel_port_addrs *port_addrs);

/* The site with this address; for NULL or a wildcard the first that fits. NULL if there is none. */
const struct keel_port_addr *keel_port_addrs_find(const struct keel_port_addrs *port_addrs,
						  const union keel_addr *addr);

/* Whether `dest` is on the site's network, or the kernel would route to it from the site. */
bool keel_port_addr_reaches(const struct keel_port_addr *port_addr, const union keel_addr *dest);

#endif
