/* SPDX-License-Identifier: BSD-2-Clause */
/* Discovery. A port address is where an endpoint can be: a device, a port of it, and an address. */
#ifndef KEEL_NIC_PORT_ADDR_H
#define KEEL_NIC_PORT_ADDR_H

#include <net/if.h>
#include <string.h>

#include "nic/identity.h"
#include "util/addr.h"
#include "util/settings.h"

/* How the name of an AF_IB network begins. */
#define KEEL_IB_NETWORK "ib:"

struct keel_port_addr {
	struct keel_nic_caps caps;
	struct keel_identity identity;
	struct ibv_context *context; /* for queries only, until the list is freed */
	uint8_t port;
	struct ibv_port_attr port_attr;
	uint64_t speed; /* bits a second, or 0 if unknown */
	union keel_addr addr;
	unsigned int prefix_bits;
	unsigned int alias;	     /* its index among the port's addresses of that rank */
	char interface[IF_NAMESIZE]; /* empty for AF_IB */
	/* Addresses that reach each other without a router share this name: 192.0.2.0/24, say. */
	char network[FI_KEEL_FABRIC_MAX];
	unsigned int subnet; /* from 0, among InfiniBand subnets with one prefix; see nic/af_ib.h */
	int distance;	     /* from the process's CPUs, once nic/locality.h has measured it */
	enum fi_keel_offer offer; /* nic/choice.h sets it */
};

struct keel_port_addrs {
	struct keel_port_addr *item; /* in the order of device, port and keel_addr_rank() */
	size_t count;
	/* librdmacm's contexts, and those of the devices that it has none for. NULL ends each. */
	struct ibv_context **borrowed, **opened;
};

/*
 * Finds the addresses of every port, up or down. What is skipped is logged at info level, with the
 * reason. Finding none is no error.
 */
int keel_port_addrs_survey(struct keel_port_addrs *port_addrs,
			   const struct keel_settings *settings);
void keel_port_addrs_free(struct keel_port_addrs *port_addrs);

#define keel_port_addrs_for_each(port_addr, port_addrs)                                     \
	for ((port_addr) = (port_addrs)->item;                                              \
	     (port_addrs)->count && (port_addr) < (port_addrs)->item + (port_addrs)->count; \
	     (port_addr)++)

/* Gives an AF_IB address its `subnet`, and the `network` that goes with that. */
void keel_port_addr_set_subnet(struct keel_port_addr *port_addr, unsigned int subnet);

/* Puts an AF_IB address of this port in the partition of `pkey_be`. False if it is no member. */
bool keel_port_addr_join(const struct keel_port_addr *port_addr, uint16_t pkey_be,
			 union keel_addr *addr);

/* Whether `dest` is on the same network, or the kernel would route to it from this address. */
bool keel_port_addr_reaches(const struct keel_port_addr *port_addr, const union keel_addr *dest);

/* Whether no port of its adapter is up. An adapter's ports may be devices of their own. */
bool keel_port_addr_adapter_is_down(const struct keel_port_addrs *port_addrs,
				    const struct keel_port_addr *port_addr);

static inline bool keel_port_addr_is_up(const struct keel_port_addr *port_addr)
{
	return port_addr->port_attr.state == IBV_PORT_ACTIVE;
}

static inline bool keel_port_addr_is_native(const struct keel_port_addr *port_addr)
{
	return port_addr->addr.sa.sa_family == AF_IB;
}

static inline enum fi_keel_link keel_port_addr_link(const struct keel_port_addr *port_addr)
{
	return keel_port_link(&port_addr->caps, &port_addr->port_attr);
}

static inline bool keel_port_addr_same_port(const struct keel_port_addr *a,
					    const struct keel_port_addr *b)
{
	return a->port == b->port && !strcmp(a->caps.name, b->caps.name);
}

static inline bool keel_port_addr_same_model(const struct keel_port_addr *a,
					     const struct keel_port_addr *b)
{
	return a->caps.attr.vendor_id == b->caps.attr.vendor_id &&
	       a->caps.attr.vendor_part_id == b->caps.attr.vendor_part_id;
}

#endif
