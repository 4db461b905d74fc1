/* SPDX-License-Identifier: BSD-2-Clause */
#include "kernel/ucma.h"

#include <errno.h>
#include <infiniband/ib.h>
#include <string.h>
#include <sys/param.h>

#include "kernel/files.h"
#include "kernel/ucma_replies.h"
#include "rdmacm/handles.h"

union request {
	uint64_t response; /* if there is one, except in `create` */
	struct rdma_ucm_create_id create;
	struct rdma_ucm_bind bind;
	struct rdma_ucm_resolve_addr resolve_addr;
	struct rdma_ucm_resolve_route resolve_route;
	struct rdma_ucm_query query;
	struct rdma_ucm_listen listen;
	struct rdma_ucm_connect connect;
	struct rdma_ucm_accept accept;
	struct rdma_ucm_reject reject;
	struct rdma_ucm_init_qp_attr init_qp_attr;
	struct rdma_ucm_notify notify;
	struct rdma_ucm_set_option option;
};

/*
 * Where each command has its id. With BIND there, the library leaves the older IP commands alone.
 */
#define ID_IN(name) (offsetof(struct rdma_ucm_##name, id) + 1)
static const uint16_t id_offsets_plus_one[] = {
	[RDMA_USER_CM_CMD_DESTROY_ID] = ID_IN(destroy_id),
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = ID_IN(resolve_route),
	[RDMA_USER_CM_CMD_CONNECT] = ID_IN(connect),
	[RDMA_USER_CM_CMD_LISTEN] = ID_IN(listen),
	[RDMA_USER_CM_CMD_ACCEPT] = ID_IN(accept),
	[RDMA_USER_CM_CMD_REJECT] = ID_IN(reject),
	[RDMA_USER_CM_CMD_DISCONNECT] = ID_IN(disconnect),
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = ID_IN(init_qp_attr),
	[RDMA_USER_CM_CMD_SET_OPTION] = ID_IN(set_option),
	[RDMA_USER_CM_CMD_NOTIFY] = ID_IN(notify),
	[RDMA_USER_CM_CMD_MIGRATE_ID] = ID_IN(migrate_id),
	[RDMA_USER_CM_CMD_QUERY] = ID_IN(query),
	[RDMA_USER_CM_CMD_BIND] = ID_IN(bind),
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = ID_IN(resolve_addr),
};

static int error_of(int result)
{
	return result ? errno : 0;
}

static struct rdma_cm_id *find_id(uint32_t number)
{
	const struct sim_id *id;
	struct cm_id *handle;

	sim_lock();
	id = sim_get(SIM_ID, number);
	handle = id && sim_pid_of(&id->object) == sim_own_pid() ? id->object.user : NULL;
	sim_unlock();
	return handle ? &handle->public : NULL;
}

static int create_id(struct rdma_event_channel *channel, const struct rdma_ucm_create_id *in,
		     union cx_ucma_reply *reply)
{
	struct rdma_cm_id *id;

	if (rdma_create_id(channel, &id, (void *)(uintptr_t)in->uid, in->ps))
		return errno;
	reply->number = cx_ucma_number(id);
	return 0;
}

/*
 * In RDMA_PS_IB, the service id chooses the port space. The library probes for AF_IB in this way.
 */
static int bind_id(struct rdma_cm_id *id, struct sockaddr *address)
{
	const struct sockaddr_ib *ib = (const void *)address;

	if (id->ps == RDMA_PS_IB && address->sa_family == AF_IB &&
	    (be64toh(ib->sib_sid) & RDMA_IB_IP_PS_MASK) == RDMA_IB_IP_PS_TCP) {
		sim_lock();
		id->ps = cm_id_of(id)->id->space = RDMA_PS_TCP;
		sim_unlock();
	}
	return rdma_bind_addr(id, address);
}

static struct rdma_conn_param read_conn_param(const struct rdma_ucm_conn_param *in)
{
	return (struct rdma_conn_param){ .private_data = in->private_data,
					 .private_data_len = in->private_data_len,
					 .responder_resources = in->responder_resources,
					 .initiator_depth = in->initiator_depth,
					 .retry_count = in->retry_count,
					 .rnr_retry_count = in->rnr_retry_count,
					 .qp_num = in->qp_num };
}

static int connect_id(struct rdma_cm_id *id, const struct rdma_ucm_connect *in)
{
	struct rdma_conn_param params = read_conn_param(&in->conn_param);

	return rdma_connect(id, &params);
}

/* Without connection parameters, it is the connecting side's last message. */
static int accept_id(struct rdma_cm_id *id, const struct rdma_ucm_accept *in)
{
	struct rdma_conn_param params = read_conn_param(&in->conn_param);

	if (!in->conn_param.valid)
		return rdma_establish(id);
	if (rdma_accept(id, &params))
		return -1;
	id->context = (void *)(uintptr_t)in->uid;
	return 0;
}

static int run_on_id(uint32_t command, struct rdma_event_channel *channel, struct rdma_cm_id *id,
		     union request *in, union cx_ucma_reply *reply)
{
	switch (command) {
	case RDMA_USER_CM_CMD_DESTROY_ID:
		reply->number = cm_id_of(id)->events_read;
		return error_of(rdma_destroy_id(id));
	case RDMA_USER_CM_CMD_MIGRATE_ID:
		reply->number = cm_id_of(id)->events_read;
		return error_of(rdma_migrate_id(id, channel));
	case RDMA_USER_CM_CMD_BIND:
		return error_of(bind_id(id, (struct sockaddr *)&in->bind.addr));
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		return error_of(rdma_resolve_addr(id, (struct sockaddr *)&in->resolve_addr.src_addr,
						  (struct sockaddr *)&in->resolve_addr.dst_addr,
						  (int)in->resolve_addr.timeout_ms));
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
		return error_of(rdma_resolve_route(id, (int)in->resolve_route.timeout_ms));
	case RDMA_USER_CM_CMD_LISTEN:
		return error_of(rdma_listen(id, (int)in->listen.backlog));
	case RDMA_USER_CM_CMD_CONNECT:
		return error_of(connect_id(id, &in->connect));
	case RDMA_USER_CM_CMD_ACCEPT:
		return error_of(accept_id(id, &in->accept));
	case RDMA_USER_CM_CMD_REJECT:
		return error_of(
			rdma_reject(id, in->reject.private_data, in->reject.private_data_len));
	case RDMA_USER_CM_CMD_DISCONNECT:
		return error_of(rdma_disconnect(id));
	case RDMA_USER_CM_CMD_NOTIFY:
		return error_of(rdma_notify(id, in->notify.event));
	case RDMA_USER_CM_CMD_SET_OPTION:
		return error_of(rdma_set_option(id, (int)in->option.level, (int)in->option.optname,
						(void *)(uintptr_t)in->option.optval,
						in->option.optlen));
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		return cx_ucma_init_qp_attr(id, in->init_qp_attr.qp_state, reply);
	default:
		return cx_ucma_query(id, in->query.option, reply);
	}
}

static int run(uint32_t command, struct rdma_event_channel *channel, union request *in,
	       union cx_ucma_reply *reply)
{
	struct rdma_cm_id *id;
	uint32_t number;

	if (command == RDMA_USER_CM_CMD_CREATE_ID)
		return create_id(channel, &in->create, reply);
	if (command == RDMA_USER_CM_CMD_GET_EVENT)
		return cx_ucma_take_event(channel, reply);
	if (command >= SIM_COUNT_OF(id_offsets_plus_one) || !id_offsets_plus_one[command])
		return ENOSYS;
	memcpy(&number, (char *)in + id_offsets_plus_one[command] - 1, sizeof(number));
	id = find_id(number);
	return id ? run_on_id(command, channel, id, in, reply) : ENOENT;
}

static int write_command(int fd, void *channel, const void *data, size_t len)
{
	const struct rdma_ucm_cmd_hdr *header = data;
	union cx_ucma_reply reply;
	union request in;
	uint64_t response;
	int error;

	if (len < sizeof(*header))
		return EINVAL;
	memset(&in, 0, sizeof(in));
	memset(&reply, 0, sizeof(reply));
	memcpy(&in, header + 1, MIN(len - sizeof(*header), sizeof(in)));
	response = header->cmd == RDMA_USER_CM_CMD_CREATE_ID ? in.create.response : in.response;
	error = run(header->cmd, channel, &in, &reply);
	if (!error && header->out)
		memcpy((void *)(uintptr_t)response, &reply, MIN(header->out, sizeof(reply)));
	return error;
}

/* An unread request has no handle yet, and goes with its listener. */
static struct rdma_cm_id *first_id_on(struct rdma_event_channel *channel)
{
	struct cm_id *handle = NULL;
	const struct sim_id *id;

	sim_lock();
	sim_for_each(SIM_ID, id) {
		if (!handle && id->channel == cm_channel_of(channel))
			handle = id->object.user;
	}
	sim_unlock();
	return handle ? &handle->public : NULL;
}

static void close_channel(int fd, void *channel)
{
	for (struct rdma_cm_id *id; (id = first_id_on(channel));)
		rdma_destroy_id(id);
	rdma_destroy_event_channel(channel);
}

static const struct cx_file_ops ops = { .write = write_command, .close = close_channel };

int cx_ucma_open(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	int error = channel ? cx_file_add(channel->fd, &ops, channel) : errno;

	if (channel && !error)
		return channel->fd;
	if (channel)
		rdma_destroy_event_channel(channel);
	return -error;
}
