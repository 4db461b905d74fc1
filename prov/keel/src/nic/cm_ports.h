/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What making a connection has to know of its local port. Asking goes to the adapter's firmware, so
 * the answers are kept. Callers hold the reactor's lock. A zeroed struct is ready for use.
 */
#ifndef KEEL_NIC_CM_PORTS_H
#define KEEL_NIC_CM_PORTS_H

#include <rdma/rdma_cma.h>
#include <stdbool.h>

#define KEEL_CM_PORTS 16

struct keel_cm_port {
	char device[IBV_SYSFS_NAME_MAX];
	uint8_t number;
	bool needs_route; /* KEEL_QUIRK_CM_DIES_UNROUTED */
	bool infiniband;
	bool active;
	uint8_t mtu; /* enum ibv_mtu; 0 if unknown */
	uint64_t queried_at;
};

struct keel_cm_ports {
	struct keel_cm_port port[KEEL_CM_PORTS];
	size_t added;
};

/* The port that `id` is bound to. `active` and `mtu` are no older than `max_age`. */
struct keel_cm_port keel_cm_port_of(struct keel_cm_ports *ports, const struct rdma_cm_id *id,
				    uint64_t max_age);

#endif
