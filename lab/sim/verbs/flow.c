/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating and destroying the flows that steer frames to raw-packet QPs. */
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "core/port.h"
#include "verbs/handles.h"

static size_t size_of_spec(enum ibv_flow_spec_type type)
{
	switch (type) {
	case IBV_FLOW_SPEC_ETH:
		return sizeof(struct ibv_flow_spec_eth);
	case IBV_FLOW_SPEC_IPV4:
		return sizeof(struct ibv_flow_spec_ipv4);
	case IBV_FLOW_SPEC_TCP:
	case IBV_FLOW_SPEC_UDP:
		return sizeof(struct ibv_flow_spec_tcp_udp);
	default:
		return 0;
	}
}

static void add_spec(struct sim_flow *flow, enum ibv_flow_spec_type type, const void *spec)
{
	const struct ibv_flow_spec_eth *ethernet = spec;
	const struct ibv_flow_spec_ipv4 *ip = spec;
	const struct ibv_flow_spec_tcp_udp *ports = spec;

	if (type == IBV_FLOW_SPEC_ETH) {
		flow->value.ethernet = ethernet->val;
		flow->mask.ethernet = ethernet->mask;
	} else if (type == IBV_FLOW_SPEC_IPV4) {
		flow->value.ip = ip->val;
		flow->mask.ip = ip->mask;
		flow->value.is_ipv4 = flow->mask.is_ipv4 = true;
	} else {
		flow->value.ports = ports->val;
		flow->mask.ports = ports->mask;
		flow->value.protocol = type == IBV_FLOW_SPEC_UDP ? IPPROTO_UDP : IPPROTO_TCP;
		flow->mask.protocol = UINT8_MAX;
	}
}

static int read_specs(struct sim_flow *flow, const struct ibv_flow_attr *attr)
{
	const char *next = (const char *)(attr + 1);

	for (unsigned int i = 0; i < attr->num_of_specs; i++) {
		/* Every kind begins like this one. */
		const struct ibv_flow_spec_tcp_udp *spec = (const void *)next;

		if (!size_of_spec(spec->type))
			return EOPNOTSUPP;
		if (spec->size != size_of_spec(spec->type))
			return EINVAL;
		add_spec(flow, spec->type, spec);
		next += spec->size;
	}
	return 0;
}

static int check_request(const struct sim_qp *qp, const struct ibv_flow_attr *attr)
{
	if (!sim_profile_of(&qp->object)->raw_packets)
		return EOPNOTSUPP;
	if (!sim_is_capable(CAP_NET_RAW))
		return EPERM;
	if (qp->type == IBV_QPT_RC || attr->comp_mask ||
	    !sim_port_get(qp->object.device, attr->port))
		return EINVAL;
	return qp->type == IBV_QPT_UD || attr->type != IBV_FLOW_ATTR_NORMAL || attr->flags
		       ? EOPNOTSUPP
		       : 0;
}

struct ibv_flow *sim_create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attr)
{
	int error = sim_begin_on(qp->context);
	struct sim_flow *flow = NULL;

	if (!error)
		error = check_request(sim_object_of(SIM_QP, qp), attr);
	if (!error)
		flow = sim_create_with_handle(SIM_FLOW, qp->context, sizeof(struct ibv_flow));
	if (flow) {
		*(struct ibv_flow *)flow->object.user =
			(struct ibv_flow){ .context = qp->context, .handle = flow->object.ref };
		flow->qp = qp->handle;
		flow->port = attr->port;
		flow->priority = attr->priority;
		error = read_specs(flow, attr);
	}
	return sim_end_create(SIM_FLOW, flow, error);
}

int sim_destroy_flow(struct ibv_flow *flow)
{
	if (sim_begin_destroy(flow->context))
		return sim_end_call(EIO);
	sim_destroy(SIM_FLOW, sim_object_of(SIM_FLOW, flow));
	free(flow);
	return sim_end_call(0);
}
