/* SPDX-License-Identifier: BSD-2-Clause */
#include "kernel/ucma_replies.h"

#include <errno.h>
#include <infiniband/ib.h>

#include "core/address.h"
#include "core/port.h"
#include "kernel/abi.h"
#include "kernel/files.h"
#include "rdmacm/handles.h"

enum {
	DEFAULT_PKEY = 0xffff,
	PATH_IS_REVERSIBLE = 0x80,
};

uint32_t cx_ucma_number(struct rdma_cm_id *id)
{
	return cm_id_of(id)->id->object.ref;
}

static void describe_ud_param(struct rdma_ucm_ud_param *out, const struct rdma_ud_param *params)
{
	out->qp_num = params->qp_num;
	out->qkey = params->qkey;
	out->ah_attr = cx_path_to_abi(&params->ah_attr);
	out->private_data_len = params->private_data_len;
	if (params->private_data)
		memcpy(out->private_data, params->private_data, params->private_data_len);
}

static void describe_conn_param(struct rdma_ucm_conn_param *out,
				const struct rdma_conn_param *params)
{
	out->qp_num = params->qp_num;
	out->responder_resources = params->responder_resources;
	out->initiator_depth = params->initiator_depth;
	out->retry_count = params->retry_count;
	out->rnr_retry_count = params->rnr_retry_count;
	out->private_data_len = params->private_data_len;
	if (params->private_data)
		memcpy(out->private_data, params->private_data, params->private_data_len);
}

/*
 * An id's context is the library's name for it. A request has none until it is accepted, and until
 * then the kernel drops its events.
 */
static struct rdma_cm_event *await_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	while (!(errno = cx_file_await(channel->fd)) && !rdma_get_cm_event(channel, &event)) {
		if (event->id->context)
			return event;
		cm_id_of(event->id)->events_read--;
		cm_id_of(event->id)->events_acknowledged--;
		rdma_ack_cm_event(event);
	}
	return NULL;
}

int cx_ucma_take_event(struct rdma_event_channel *channel, union cx_ucma_reply *reply)
{
	struct rdma_ucm_event_resp *out = &reply->event;
	struct rdma_cm_event *event = await_event(channel);

	if (!event)
		return errno;
	out->uid = (uintptr_t)event->id->context;
	out->id = cx_ucma_number(event->id);
	out->event = event->event;
	out->status = event->status;
	if (event->listen_id)
		event->id->context = NULL;
	if (event->id->ps == RDMA_PS_UDP)
		describe_ud_param(&out->param.ud, &event->param.ud);
	else
		describe_conn_param(&out->param.conn, &event->param.conn);
	return rdma_ack_cm_event(event);
}

static uint16_t write_address(struct __kernel_sockaddr_storage *to,
			      const struct sim_address *address, enum rdma_port_space space)
{
	struct sockaddr_storage storage;
	socklen_t len = sim_address_write(&storage, address, space);

	memcpy(to, &storage, len);
	return len;
}

/* An IP address is a GID only on RoCE. On InfiniBand the one port is both ends. */
static struct sim_address as_gid(const struct sim_address *address)
{
	const struct sim_port *port = sim_port_get(0, 1);
	bool is_gid = address->family == AF_IB || sim_port_link(port) == SIM_ROCE;

	return (struct sim_address){ is_gid ? address->host : port->gids[0].gid, AF_IB,
				     .port = address->port };
}

static void describe_addresses(struct rdma_ucm_query_addr_resp *out, const struct rdma_cm_id *id,
			       const struct sim_id *now)
{
	out->src_size = write_address(&out->src_addr, &now->source, now->space);
	out->dst_size = write_address(&out->dst_addr, &now->dest, now->space);
	/* Without netlink, the library knows a device only by its GUID. */
	out->ibdev_index = UINT32_MAX;
	if (!id->verbs)
		return;
	out->node_guid = ibv_get_device_guid(id->verbs->device);
	out->port_num = now->port;
	out->pkey = DEFAULT_PKEY;
}

static void describe_path(union cx_ucma_reply *reply, const struct sim_id *now)
{
	const struct sim_port *port = sim_port_get(0, 1);
	uint16_t lid = sim_port_link(port) == SIM_INFINIBAND ? port->lid : 0;

	reply->path.count = now->state >= SIM_ID_ROUTE_RESOLVED;
	reply->path.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
	reply->path.record = (struct ibv_path_record){ .dgid = as_gid(&now->dest).host,
						       .sgid = as_gid(&now->source).host,
						       .dlid = htobe16(lid),
						       .slid = htobe16(lid),
						       .tclass = now->tos,
						       .reversible_numpath = PATH_IS_REVERSIBLE | 1,
						       .pkey = DEFAULT_PKEY,
						       .mtu = IBV_MTU_4096 };
}

int cx_ucma_query(struct rdma_cm_id *id, uint32_t option, union cx_ucma_reply *reply)
{
	int error = option > RDMA_USER_CM_QUERY_GID ? ENOSYS : cm_refresh(cm_id_of(id));
	struct sim_id now;

	if (error)
		return error;
	sim_lock();
	now = *cm_id_of(id)->id;
	if (option == RDMA_USER_CM_QUERY_GID) {
		now.source = as_gid(&now.source);
		now.dest = as_gid(&now.dest);
	}
	if (option == RDMA_USER_CM_QUERY_PATH)
		describe_path(reply, &now);
	else
		describe_addresses(&reply->addresses, id, &now);
	return sim_end_call(0);
}

int cx_ucma_init_qp_attr(struct rdma_cm_id *id, uint32_t state, union cx_ucma_reply *reply)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(id, &attr, &mask))
		return errno;
	CX_COPY_QP_ATTRIBUTES(&reply->qp, &attr);
	reply->qp.ah_attr = cx_path_to_abi(&attr.ah_attr);
	reply->qp.qp_attr_mask = mask;
	return 0;
}
