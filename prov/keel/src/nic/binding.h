/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's IP addresses, each with the port that rdma_cm gives for it. */
#ifndef KEEL_NIC_BINDING_H
#define KEEL_NIC_BINDING_H

#include <infiniband/verbs.h>
#include <net/if.h>
#include <rdma/fi_ext_keel.h>
#include <rdma/rdma_cma.h>

#include "util/addr.h"

struct keel_binding {
	union keel_addr addr;
	unsigned int prefix_bits;
	char interface[IF_NAMESIZE];
	bool enabled;			 /* the interface is */
	char device[IBV_SYSFS_NAME_MAX]; /* empty if none serves it */
	uint8_t port;
};

struct keel_bindings {
	struct keel_binding *binding;
	size_t count;
};

/* The addresses alone, loopback's left out. */
int keel_bindings_list(struct keel_bindings *bindings);
/* Fills in their devices and ports. */
int keel_bindings_place(struct keel_bindings *bindings);
/* Whether a GID's interface has it as an IP address. */
bool keel_bindings_have(const struct keel_bindings *bindings,
			const struct fi_keel_address *address);
void keel_bindings_free(struct keel_bindings *bindings);

/* Sets `places` to keel_gids_places() of an address, now: 0 if no port serves it. */
int keel_binding_gid_places(struct rdma_event_channel *channel, union keel_addr addr,
			    uint64_t *places);

#endif
