/* SPDX-License-Identifier: BSD-2-Clause */
/* What core/ needs to know of an endpoint type. provider.c has the list, which ends with NULL. */
#ifndef KEEL_CORE_KIND_H
#define KEEL_CORE_KIND_H

#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>

#include "core/atomic_math.h"
#include "nic/port_addr.h"

struct keel_domain;
struct keel_fabric;
struct keel_refusal;

/* The domain of a kind that is `on_raw_packets` has this after the device's name. */
#define KEEL_RAW_DOMAIN_SUFFIX "-udp"

/* The most elements in one call of an operation that exists, or 0. */
typedef size_t keel_atomic_count_fn(const struct keel_nic_caps *caps,
				    const struct keel_atomic_op *op, size_t element_size);

struct keel_kind {
	enum fi_ep_type type;
	bool on_raw_packets;
	/* If not 0, it is offered only to hints that have one of these caps, or its `protocol`. */
	uint64_t only_for_caps;
	uint32_t protocol;
	bool takes_hmem;      /* so it may be in a domain with FI_HMEM */
	bool translates_keys; /* so it needs none of KEEL_MR_FOR_RMA */
	/* Orders that it keeps among messages, writes and reads, but not with atomics too. */
	uint64_t orders_without_atomics;
	/* For a caller that asks for no more. */
	size_t default_tx_size, default_rx_size, default_inject_size;
	/* Fills in the most that the type offers at a port address, and the modes it needs. */
	void (*describe)(struct fi_info *offer, const struct keel_port_addr *port_addr);
	/* Called last, because it may be slow. NULL if the type is offered everywhere. */
	bool (*is_offered)(const struct keel_port_addr *port_addr, struct keel_refusal *why);
	keel_atomic_count_fn *atomic_count; /* NULL with no atomics */
	int (*open_ep)(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **ep,
		       void *context);
	/* NULL if the type has no scalable endpoints. */
	int (*open_scalable_ep)(struct keel_domain *domain, const struct fi_info *info,
				struct fid_ep **ep, void *context);
	/* NULL if the type has no passive endpoints. */
	int (*open_pep)(struct keel_fabric *fabric, const struct fi_info *info,
			struct fid_pep **pep, void *context);
	/* NULL if it has no shared receive contexts. */
	int (*open_srx)(struct keel_domain *domain, const struct fi_rx_attr *attr,
			struct fid_ep **srx, void *context);
};

static inline const struct keel_kind *keel_kind_find(const struct keel_kind *const *kinds,
						     const struct fi_info *info,
						     bool on_raw_packets)
{
	for (; info && info->ep_attr && *kinds; kinds++) {
		if ((*kinds)->type == info->ep_attr->type &&
		    (*kinds)->on_raw_packets == on_raw_packets &&
		    (!(*kinds)->protocol || (*kinds)->protocol == info->ep_attr->protocol))
			return *kinds;
	}
	return NULL;
}

#endif
