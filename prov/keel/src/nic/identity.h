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

/*
 * As ibv_query_port(), with a negative errno. `speed` is in bits a second, and is 0 if unknown, as
 * it is for a port that has no link.
 */
int keel_port_query(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		    uint64_t *speed);
/* From active_width, and active_speed or active_speed_ex. */
uint64_t keel_port_speed(unsigned int width_bit, unsigned int speed_bit);

static inline bool keel_port_is_sdr(const struct ibv_port_attr *attr)
{
	return attr->active_speed == 1;
}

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
