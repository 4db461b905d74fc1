/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/cm_ports.h"

#include <stdio.h>
#include <string.h>

#include "nic/caps.h"
#include "util/clock.h"
#include "util/compiler.h"

/* NULL if the device does not answer. */
static struct keel_cm_port *find_or_add(struct keel_cm_ports *ports, const struct rdma_cm_id *id)
{
	const char *device = ibv_get_device_name(id->verbs->device);
	struct keel_nic_caps caps;
	struct keel_cm_port *port;

	for (size_t i = 0; i < keel_min(ports->added, KEEL_CM_PORTS); i++) {
		port = &ports->port[i];
		if (port->number == id->port_num && !strcmp(port->device, device))
			return port;
	}
	if (keel_nic_caps_query(&caps, id->verbs))
		return NULL;
	port = &ports->port[ports->added++ % KEEL_CM_PORTS];
	*port = (struct keel_cm_port){ .number = id->port_num,
				       .needs_route = caps.quirks & KEEL_QUIRK_CM_DIES_UNROUTED };
	snprintf(port->device, sizeof(port->device), "%s", device);
	return port;
}

struct keel_cm_port keel_cm_port_of(struct keel_cm_ports *ports, const struct rdma_cm_id *id,
				    uint64_t max_age)
{
	struct keel_cm_port *port = id && id->verbs ? find_or_add(ports, id) : NULL;
	uint64_t now = keel_now();
	struct ibv_port_attr attr;

	if (!port)
		return (struct keel_cm_port){ 0 };
	if (port->queried_at && now - port->queried_at < max_age)
		return *port;
	if (ibv_query_port(id->verbs, id->port_num, &attr)) {
		port->active = false;
		port->queried_at = 0;
		return *port;
	}
	port->infiniband = id->verbs->device->transport_type == IBV_TRANSPORT_IB &&
			   attr.link_layer != IBV_LINK_LAYER_ETHERNET;
	port->active = attr.state == IBV_PORT_ACTIVE;
	port->mtu = attr.active_mtu;
	port->queried_at = now;
	return *port;
}
