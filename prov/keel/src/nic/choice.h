/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which port addresses are offered. Every host of a job decides alone, and all must arrive at one
 * network and one address family. So the rules use only what equal hosts have in common.
 */
#ifndef KEEL_NIC_CHOICE_H
#define KEEL_NIC_CHOICE_H

#include "nic/port_addr.h"

/* What a request implies, beyond the addresses that it rules out. Each part is optional. */
struct keel_wishes {
	const union keel_addr *like; /* an open domain's address, whose family to keep */
	bool by_host_name;	     /* clients will name this host, which a GID cannot do */
	bool by_loopback; /* every process of the host must arrive at the same first address */
	const union keel_addr *dest; /* if it is AF_IB, it may tell subnets apart */
};

struct keel_choice {
	struct keel_port_addr **offered; /* best first; the caller frees the array */
	size_t count;
};

/*
 * Counts a domain in, with 1, or out, with -1. While it is open, an address that another port loses
 * does not change the family, so the process's endpoints can still name each other.
 */
void keel_choice_count_domain(const union keel_addr *addr, int change);

/* Sets each `offer` to FI_KEEL_OFFERED, unless the port is down or FI_KEEL_INTERFACES omits it. */
void keel_choice_begin(struct keel_port_addrs *port_addrs, const struct keel_settings *settings);

/* Chooses among the entries that are still FI_KEEL_OFFERED, and gives the rest their reason. */
int keel_choice_make(struct keel_choice *choice, struct keel_port_addrs *port_addrs,
		     const struct keel_settings *settings, const struct keel_wishes *wishes);

/* The address that a device is offered at, in that family unless it is AF_UNSPEC; or -FI_ENODEV. */
int keel_choice_for_device(union keel_addr *addr, const char *device, int family,
			   const struct keel_settings *settings);

/* The entry that stands for the port of `port_addr`: its best address by `offer`. */
const struct keel_port_addr *keel_choice_of_port(const struct keel_port_addrs *port_addrs,
						 const struct keel_port_addr *port_addr);

#endif
