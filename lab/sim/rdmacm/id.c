/* SPDX-License-Identifier: BSD-2-Clause */
/* Ids, their addresses, and the calls of the handshake. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/address.h"
#include "core/channel.h"
#include "core/cm.h"
#include "core/port.h"
#include "core/release.h"
#include "rdmacm/handles.h"
#include "verbs/handles.h"

int cm_result(int error)
{
	if (!error)
		return 0;
	errno = error;
	return -1;
}

static int begin(struct rdma_cm_id *id)
{
	const struct sim_id *object = cm_id_of(id)->id;

	return sim_begin_call(id->verbs ? &object->object : NULL);
}

static int end(int error)
{
	return cm_result(sim_end_call(error));
}

struct cm_id *cm_wrap(struct rdma_event_channel *channel, void *context, enum rdma_port_space space)
{
	struct cm_id *id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	id->public.channel = channel;
	id->public.context = context;
	id->public.ps = space;
	id->public.qp_type = space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC;
	pthread_mutex_init(&id->mutex, NULL);
	pthread_cond_init(&id->acknowledged, NULL);
	return id;
}

int cm_refresh(struct cm_id *id)
{
	struct rdma_route *route = &id->public.route;
	struct sim_id now;

	sim_lock();
	now = *id->id;
	route->addr.addr.ibaddr.dgid = sim_cm_remote_gid(&now);
	if (now.port)
		route->addr.addr.ibaddr.sgid =
			sim_port_get(now.object.device, now.port)->gids[now.gid_index].gid;
	sim_unlock();
	sim_address_write(&route->addr.src_storage, &now.source, now.space);
	sim_address_write(&route->addr.dst_storage, &now.dest, now.space);
	route->addr.addr.ibaddr.pkey = now.source.pkey ? htons(now.source.pkey) : 0xffff;
	if (now.state >= SIM_ID_ROUTE_RESOLVED) {
		id->path = (struct ibv_sa_path_rec){ .sgid = route->addr.addr.ibaddr.sgid,
						     .dgid = route->addr.addr.ibaddr.dgid,
						     .dlid = htons(now.dlid),
						     .pkey = route->addr.addr.ibaddr.pkey,
						     .mtu = now.mtu };
		route->path_rec = &id->path;
		route->num_paths = 1;
	}
	id->public.port_num = now.port;
	if (now.port && !id->public.verbs && !now.object.cut_off)
		id->public.verbs = cm_context(now.object.device);
	return now.port && !id->public.verbs ? ENODEV : 0;
}

/* Ends a call whose outcome is an event: drops the lock, and waits if the id is synchronous. */
static int finish(struct cm_id *id, int error)
{
	struct rdma_cm_event **event = &id->public.event;

	if (end(error) || !id->synchronous)
		return cm_result(error);
	if (*event)
		rdma_ack_cm_event(*event);
	*event = NULL;
	if (rdma_get_cm_event(id->public.channel, event))
		return -1;
	if ((*event)->event == RDMA_CM_EVENT_REJECTED)
		return cm_result(ECONNREFUSED);
	return cm_result(abs((*event)->status));
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
		   enum rdma_port_space ps)
{
	struct rdma_event_channel *used = channel ? channel : rdma_create_event_channel();
	struct cm_id *handle = used ? cm_wrap(used, context, ps) : NULL;
	int error = used ? ENOMEM : ENODEV;

	if (handle) {
		error = sim_begin_call(NULL);
		handle->id = error ? NULL : sim_create(SIM_ID, NULL);
		if (handle->id) {
			handle->synchronous = !channel;
			handle->id->object.user = handle;
			handle->id->space = ps;
			handle->id->channel = cm_channel_of(used);
			*id = &handle->public;
			return end(0);
		}
		sim_unlock();
	}
	free(handle);
	if (used && !channel)
		rdma_destroy_event_channel(used);
	return cm_result(error ? error : ENOMEM);
}

static void await_acknowledgements(struct cm_id *id)
{
	sim_await_acknowledgement(&id->mutex, &id->acknowledged, &id->events_acknowledged,
				  id->events_read);
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	struct cm_id *handle = cm_id_of(id);

	sim_lock();
	while (sim_cm_is_tied_to_request(handle->id)) {
		sim_unlock();
		usleep(1000);
		sim_lock();
	}
	sim_cm_destroy(handle->id);
	sim_unlock();
	if (id->event)
		rdma_ack_cm_event(id->event);
	await_acknowledgements(handle);
	if (handle->synchronous)
		rdma_destroy_event_channel(id->channel);
	free(handle);
	return 0;
}

void rdma_destroy_ep(struct rdma_cm_id *id)
{
	if (id->qp)
		rdma_destroy_qp(id);
	rdma_destroy_id(id);
}

static bool move_event(struct sim_id *id, sim_ref to, struct sim_event *event)
{
	if (!sim_channel_take(id->channel, SIM_ID, id->object.ref, event))
		return false;
	sim_channel_post(to, event);
	return true;
}

/* A request that was not read yet goes with its listener. */
static void move_id(struct sim_id *id, sim_ref to)
{
	struct sim_event event;

	while (move_event(id, to, &event)) {
		struct sim_id *request = sim_get(SIM_ID, event.request);

		while (request && move_event(request, to, &event))
			;
		if (request)
			request->channel = to;
	}
	id->channel = to;
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	struct cm_id *handle = cm_id_of(id);
	struct rdma_event_channel *old = id->channel;
	int error = begin(id);

	if (error || !channel || channel == old)
		return end(error || channel ? error : EINVAL);
	move_id(handle->id, cm_channel_of(channel));
	id->channel = channel;
	sim_unlock();
	if (handle->synchronous) {
		if (id->event)
			rdma_ack_cm_event(id->event);
		id->event = NULL;
		rdma_destroy_event_channel(old);
	}
	handle->synchronous = false;
	await_acknowledgements(handle);
	return 0;
}

static int set_path(struct sim_id *id, const struct ibv_path_data *data, size_t len)
{
	if (len != sizeof(*data) || !id->port ||
	    sim_profile_of(&id->object)->link != SIM_INFINIBAND ||
	    data->flags !=
		    (IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL))
		return EINVAL;
	return sim_cm_set_route(id, ntohs(data->path.dlid), data->path.mtu & 0x3f);
}

int rdma_set_local_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	if (id->qp || !ece->vendor_id || ece->comp_mask)
		return cm_result(EINVAL);
	cm_id_of(id)->id->ece = *ece;
	return 0;
}

int rdma_get_remote_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	*ece = cm_id_of(id)->id->theirs.ece;
	return cm_result(id->qp ? EINVAL : 0);
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	int error = begin(id);

	if (!error && level == RDMA_OPTION_IB && optname == RDMA_OPTION_IB_PATH)
		return end(set_path(cm_id_of(id)->id, optval, optlen));
	if (!error && level != RDMA_OPTION_ID)
		error = ENOSYS;
	if (!error && optname == RDMA_OPTION_ID_ACK_TIMEOUT)
		cm_id_of(id)->id->ack_timeout = *(uint8_t *)optval;
	if (!error && optname == RDMA_OPTION_ID_TOS)
		cm_id_of(id)->id->tos = *(uint8_t *)optval;
	return end(error);
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	struct sim_address address;
	int error = begin(id);

	if (!error && !sim_address_read(&address, addr))
		error = EINVAL;
	if (!error && !sim_address_is_in_space(addr, id->ps, true))
		error = EPROTONOSUPPORT;
	if (!error && address.port)
		sim_release_the_dead();
	if (!error)
		error = sim_cm_bind(cm_id_of(id)->id, &address);
	return end(error) ? -1 : cm_result(cm_refresh(cm_id_of(id)));
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	int error = begin(id);

	if (!error)
		error = sim_cm_listen(cm_id_of(id)->id);
	if (!error && !id->route.addr.src_addr.sa_family)
		sim_address_write(&id->route.addr.src_storage, &cm_id_of(id)->id->source, id->ps);
	return end(error);
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		      int timeout_ms)
{
	struct sim_id *object = cm_id_of(id)->id;
	struct sim_address source, dest;
	int error = begin(id);

	if (!error && !sim_address_read(&dest, dst_addr))
		error = EINVAL;
	if (!error && object->state == SIM_ID_NEW)
		object->dest = dest;
	if (!error && object->state == SIM_ID_NEW && sim_address_read(&source, src_addr))
		error = sim_address_is_in_space(src_addr, id->ps, true)
				? sim_cm_bind(object, &source)
				: EPROTONOSUPPORT;
	if (!error)
		object->misaddressed = !sim_address_is_in_space(dst_addr, id->ps, false);
	return finish(cm_id_of(id), error ? error : sim_cm_resolve_addr(object, &dest));
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	int error = begin(id);

	return finish(cm_id_of(id), error ? error : sim_cm_resolve_route(cm_id_of(id)->id));
}

static int set_data(struct sim_conn_param *params, const void *data, size_t len)
{
	if (len > sizeof(params->data))
		return EINVAL;
	params->data_len = data ? len : 0;
	if (data)
		memcpy(params->data, data, len);
	return 0;
}

static uint8_t max_reads(struct rdma_cm_id *id)
{
	return sim_profile_of(&cm_id_of(id)->id->object)->max_reads;
}

/* `defaults` has the read limits for a caller that leaves them to the library. */
static int read_conn_param(struct sim_conn_param *out, struct rdma_cm_id *id,
			   const struct rdma_conn_param *param,
			   const struct sim_conn_param *defaults)
{
	static const struct rdma_conn_param usual = { .responder_resources = RDMA_MAX_RESP_RES,
						      .initiator_depth = RDMA_MAX_INIT_DEPTH,
						      .retry_count = 7,
						      .rnr_retry_count = 7 };

	if (!param && !id->qp)
		return EINVAL;
	if (!param)
		param = &usual;
	*out = (struct sim_conn_param){
		.qp_num = id->qp ? id->qp->qp_num : param->qp_num,
		.responder_resources = param->responder_resources == RDMA_MAX_RESP_RES
					       ? defaults->responder_resources
					       : param->responder_resources,
		.initiator_depth = param->initiator_depth == RDMA_MAX_INIT_DEPTH
					   ? defaults->initiator_depth
					   : param->initiator_depth,
		.retry_count = param->retry_count < 7 ? param->retry_count : 7,
		.rnr_retry_count = param->rnr_retry_count < 7 ? param->rnr_retry_count : 7,
	};
	if (out->responder_resources > max_reads(id) || out->initiator_depth > max_reads(id))
		return EINVAL;
	return set_data(out, param->private_data, param->private_data_len);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	struct sim_conn_param params;
	int error = begin(id);

	if (!error)
		error = read_conn_param(
			&params, id, conn_param,
			&(struct sim_conn_param){ .responder_resources = max_reads(id),
						  .initiator_depth = max_reads(id) });
	return finish(cm_id_of(id), error ? error : sim_cm_connect(cm_id_of(id)->id, &params));
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	struct cm_id *handle = cm_id_of(id);
	struct sim_conn_param params;
	int error = read_conn_param(&params, id, conn_param, &handle->id->theirs);

	if (!error && id->qp_type == IBV_QPT_RC)
		error = cm_start_qp(handle, &params);
	if (error)
		return cm_result(error);
	error = begin(id);
	return finish(handle, error ? error : sim_cm_accept(handle->id, &params));
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	struct sim_conn_param params = { 0 };
	int error = begin(id);

	if (!error)
		error = set_data(&params, private_data, private_data_len);
	return end(error ? error : sim_cm_reject(cm_id_of(id)->id, &params));
}

int rdma_establish(struct rdma_cm_id *id)
{
	int error = begin(id);

	if (!error && id->qp)
		error = EINVAL;
	return end(error ? error : sim_cm_establish(cm_id_of(id)->id));
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	int error = begin(id);

	if (!error && event != IBV_EVENT_COMM_EST)
		error = EINVAL;
	return end(error ? error : sim_cm_notify(cm_id_of(id)->id));
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	struct cm_id *handle = cm_id_of(id);
	bool event_follows;
	int error;

	cm_stop_qp(handle);
	error = begin(id);
	event_follows = handle->id->state == SIM_ID_CONNECTED;
	if (!error)
		error = sim_cm_disconnect(handle->id);
	return event_follows ? finish(handle, error) : end(error);
}

static __be16 port_in(const struct sockaddr *addr)
{
	struct sim_address address;

	sim_address_read(&address, addr);
	return htons(address.port);
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return port_in(&id->route.addr.src_addr);
}

__be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
	return port_in(&id->route.addr.dst_addr);
}
