/* SPDX-License-Identifier: BSD-2-Clause */
/* What a device is and where it sits, from sysfs; and its ports' figures in plain units. */
#ifndef KEEL_NIC_IDENTITY_H
#define KEEL_NIC_IDENTITY_H

#include <rdma/fi_ext_keel.h>

#include "nic/caps.h"

struct keel_identity {
	char driver[FI_KEEL_NAME_MAX]; /* empty if unknown */
	bool on_pci;
	struct fi_pci_attr pci;
	int numa_node; /* -1 if unknown */
};

void keel_identity_read(struct keel_identity *identity, const struct ibv_device *device,
			const struct keel_nic_caps *caps);

/* Bits a second, or 0 if unknown. */
uint64_t keel_port_speed(const struct ibv_port_attr *attr);

static inline uint32_t keel_port_mtu(const struct ibv_port_attr *attr)
{
	return attr->active_mtu ? 128U << attr->active_mtu : 0;
}

static inline enum fi_keel_link keel_port_link(const struct keel_nic_caps *caps,
					       const struct ibv_port_attr *attr)
{
	if (caps->iwarp)
		return FI_KEEL_LINK_IWARP;
	return attr->link_layer == IBV_LINK_LAYER_ETHERNET ? FI_KEEL_LINK_ROCE
							   : FI_KEEL_LINK_INFINIBAND;
}

#endif
