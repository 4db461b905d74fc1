/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/cm_id.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nic/cause.h"
#include "nic/ece.h"
#include "nic/gids.h"
#include "nic/ifaddr.h"
#include "nic/monitor/monitor.h"
#include "nic/tuning.h"
#include "util/clock.h"
#include "util/log.h"

/* The monitor says when an address is back, but not when a port number is free again. */
#define REBIND_INTERVAL KEEL_SECOND
#define ROUTE_CHECK_INTERVAL (100 * KEEL_MILLISECOND)
#define MTU_MAX_AGE KEEL_SECOND

enum {
	RNR_RETRY_FOREVER = 7,
	/* InfiniBand's reason for a rejection by the application. */
	REJECTED_BY_CONSUMER = 28,
};

static struct keel_cm_port port_of(const struct keel_cm_id *cm_id, uint64_t max_age)
{
	return keel_cm_port_of(&cm_id->reactor->cm_ports, cm_id->id, max_age);
}

static int read_frame(struct keel_cm_id *cm_id, const struct rdma_conn_param *param)
{
	return keel_cm_frame_read(&cm_id->data, &cm_id->peer_scratch, param, cm_id->service,
				  &cm_id->peer);
}

/* Bare MSG has no other way to name it. InfiniBand's response has room, and its request may. */
static const struct ibv_mr *scratch_to_name(const struct keel_cm_id *cm_id, size_t len)
{
	const struct keel_nic *nic = cm_id->qp->nic;
	bool fits = nic->caps.iwarp || cm_id->accepted ||
		    len + KEEL_CM_TRAILER_SIZE <= KEEL_PRIVATE_DATA_SIZE;

	if (keel_nic_has_quirk(nic, KEEL_QUIRK_NO_EMPTY_READ))
		return nic->scratch;
	return cm_id->service == KEEL_SERVICE_MSG && fits ? nic->scratch : NULL;
}

static struct rdma_conn_param make_param(const struct keel_cm_id *cm_id,
					 struct keel_cm_frame *frame, const void *data, size_t len)
{
	const struct keel_nic *nic = cm_id->qp->nic;
	int serves = keel_min(nic->caps.max_reads, nic->caps.attr.max_qp_rd_atom);
	int issues = keel_min(nic->caps.max_reads, nic->caps.attr.max_qp_init_rd_atom);
	const struct ibv_mr *scratch = scratch_to_name(cm_id, len);

	return (struct rdma_conn_param){
		.private_data = frame,
		.private_data_len = keel_cm_frame_write(frame, cm_id->service, data, len, scratch),
		.responder_resources = keel_min(cm_id->max_reads.responder_resources, serves),
		.initiator_depth = keel_min(cm_id->max_reads.initiator_depth, issues),
		.flow_control = 1,
		.retry_count = keel_tuning_retry_count(nic),
		.rnr_retry_count = RNR_RETRY_FOREVER,
		.srq = cm_id->qp->verbs->srq != NULL,
		.qp_num = cm_id->qp->verbs->qp_num,
	};
}

/*
 * A removed address loses its routes at once, and its GID a moment later. Its QPs fail in between,
 * just when an unroutable disconnect would be sent. Without the GID the kernel sends nothing.
 */
static bool must_not_send(const struct keel_cm_id *cm_id)
{
	return cm_id->needs_route && cm_id->id && !keel_addr_is_routed(&cm_id->local, &cm_id->peer);
}

static void take_qp(struct keel_cm_id *cm_id, struct keel_qp *qp)
{
	cm_id->qp = qp;
	cm_id->needs_route = keel_nic_has_quirk(qp->nic, KEEL_QUIRK_CM_DIES_UNROUTED);
}

/* siw makes its TCP connection within rdma_connect(), so the call fails and no event follows. */
static int explain_failed_connect(int error)
{
	if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE)
		return KEEL_CAUSE_NO_LISTENER;
	return error == ETIMEDOUT ? KEEL_CAUSE_NO_ANSWER : KEEL_CAUSE_NO_ROUTE;
}

static int send_request(struct keel_cm_id *cm_id)
{
	struct rdma_conn_param param;
	struct keel_cm_frame frame;

	if (!keel_cm_id_is_on(cm_id, cm_id->qp->nic) || must_not_send(cm_id))
		return KEEL_CAUSE_NO_ROUTE;
	if (keel_qp_prepare_scratch(cm_id->qp, cm_id->peer_scratch))
		return KEEL_CAUSE_PIN_LIMIT;
	param = make_param(cm_id, &frame, cm_id->data.bytes, cm_id->data.len);
	cm_id->requested = true;
	keel_qp_note_request(cm_id->qp);
	if (cm_id->service != KEEL_SERVICE_DGRAM)
		keel_ece_offer(cm_id->id, cm_id->qp->verbs);
	return rdma_connect(cm_id->id, &param) ? explain_failed_connect(errno) : KEEL_CAUSE_NONE;
}

static int take_response(struct keel_cm_id *cm_id, const struct rdma_conn_param *param)
{
	int cause = read_frame(cm_id, param);

	if (!cause && (keel_qp_prepare_scratch(cm_id->qp, cm_id->peer_scratch) ||
		       keel_qp_connect(cm_id->qp, cm_id->id, NULL,
				       keel_cm_frame_read_mtu(param, &cm_id->data)) ||
		       rdma_establish(cm_id->id)))
		cause = KEEL_CAUSE_DEVICE;
	return cause;
}

/* iWARP and datagrams have no CONNECT_RESPONSE, and bring the answer with ESTABLISHED. */
static int take_late_response(struct keel_cm_id *cm_id, const struct rdma_conn_param *param)
{
	int cause = read_frame(cm_id, param);

	return !cause && cm_id->qp && keel_qp_prepare_scratch(cm_id->qp, cm_id->peer_scratch)
		       ? KEEL_CAUSE_PIN_LIMIT
		       : cause;
}

static int explain_rejection(struct keel_cm_id *cm_id, const struct rdma_cm_event *event)
{
	int cause = read_frame(cm_id, &event->param.conn);

	if (!cause)
		return KEEL_CAUSE_REJECTED;
	if (keel_cm_frame_is_in(&event->param.conn))
		return cause;
	/* The kernel also rejects with this reason when an unanswered request is closed. */
	return event->status == REJECTED_BY_CONSUMER && cm_id->service != KEEL_SERVICE_DGRAM
		       ? KEEL_CAUSE_DISCONNECTED
		       : KEEL_CAUSE_NO_LISTENER;
}

static void handle_event(struct keel_cm_sink *sink, const struct rdma_cm_event *event);
static void rebind(struct keel_timer *timer);
static void wake_for_path(struct keel_path_query *query);

static struct keel_cm_id *allocate(struct keel_reactor *reactor, enum keel_service service)
{
	struct keel_cm_id *cm_id = calloc(1, sizeof(*cm_id));

	if (cm_id) {
		cm_id->reactor = reactor;
		keel_list_append(&reactor->cm_ids, &cm_id->node);
		keel_timer_init(&cm_id->timer, rebind);
		cm_id->sink.event = handle_event;
		cm_id->path_query.wake = wake_for_path;
		cm_id->service = service;
		cm_id->max_reads.responder_resources = UINT8_MAX;
		cm_id->max_reads.initiator_depth = UINT8_MAX;
	}
	return cm_id;
}

/* Records the address, device, port and GID indexes, which are needed after the id has gone. */
static int note_binding(struct keel_cm_id *cm_id)
{
	struct rdma_cm_id *id = cm_id->id;
	struct keel_gids gids;
	int ret;

	keel_addr_import(&cm_id->local, &id->route.addr.src_storage,
			 sizeof(struct sockaddr_storage));
	if (!id->verbs)
		return 0;
	snprintf(cm_id->device, sizeof(cm_id->device), "%s",
		 ibv_get_device_name(id->verbs->device));
	cm_id->port = id->port_num;
	ret = keel_gids_read(&gids, id->verbs);
	cm_id->gid_indexes |= keel_gids_indexes(&gids, cm_id->port, &cm_id->local);
	keel_gids_free(&gids);
	return ret;
}

/* `bound` holds the same GID, and is bound again when that moves, so the table need not be read. */
static void copy_binding(struct keel_cm_id *cm_id, const struct keel_cm_id *bound)
{
	cm_id->local = bound->local;
	memcpy(cm_id->device, bound->device, sizeof(cm_id->device));
	cm_id->port = bound->port;
	cm_id->gid_indexes = bound->gid_indexes;
}

static bool is_on_another_device(const struct keel_cm_id *cm_id)
{
	return *cm_id->device &&
	       (!cm_id->id->verbs ||
		strcmp(cm_id->device, ibv_get_device_name(cm_id->id->verbs->device)) != 0);
}

static int note_request_binding(struct keel_cm_id *request, const struct keel_cm_id *listener)
{
	copy_binding(request, listener);
	if (*request->device && request->port == request->id->port_num &&
	    !is_on_another_device(request))
		return 0;
	request->gid_indexes = 0;
	return note_binding(request);
}

static void take_request(struct keel_cm_id *listener, const struct rdma_cm_event *event)
{
	struct keel_cm_id *request = allocate(listener->reactor, listener->service);
	const struct rdma_conn_param *param = &event->param.conn;
	int cause;

	if (!request) {
		rdma_destroy_id(event->id);
		return;
	}
	request->id = event->id;
	request->id->context = &request->sink;
	request->requested = true;
	request->needs_route = port_of(request, UINT64_MAX).needs_route;
	request->max_reads.responder_resources = param->responder_resources;
	request->max_reads.initiator_depth = param->initiator_depth;
	keel_addr_import(&request->peer, &event->id->route.addr.dst_storage,
			 sizeof(struct sockaddr_storage));
	cause = note_request_binding(request, listener) ? KEEL_CAUSE_DEVICE
							: read_frame(request, param);
	if (cause == KEEL_CAUSE_FOREIGN)
		keel_warn(EP_CTRL, "refused a connection from %s: %s",
			  keel_addr_text(&request->peer).text, keel_cause_text(cause));
	if (cause)
		keel_cm_id_reject(request, NULL, 0);
	else
		listener->ops->requested(listener->owner, request);
}

static int resolve_route(struct keel_cm_id *cm_id)
{
	int ret;

	if (is_on_another_device(cm_id))
		return KEEL_CAUSE_NO_ROUTE;
	if (port_of(cm_id, UINT64_MAX).infiniband)
		ret = keel_path_cache_resolve(&cm_id->reactor->paths, &cm_id->path_query,
					      cm_id->id);
	else
		ret = rdma_resolve_route(cm_id->id, KEEL_RESOLVE_TIMEOUT_MS);
	return ret ? KEEL_CAUSE_NO_ROUTE : KEEL_CAUSE_NONE;
}

static void end(struct keel_cm_id *cm_id, int cause)
{
	keel_path_cache_finish(&cm_id->reactor->paths, &cm_id->path_query, NULL);
	cm_id->ended = cause;
	if (cm_id->ops && cm_id->ops->ended)
		cm_id->ops->ended(cm_id->owner, cm_id, cause);
}

static void resolve_route_again(struct keel_timer *timer)
{
	struct keel_cm_id *cm_id = keel_container_of(timer, struct keel_cm_id, timer);
	int cause = cm_id->ended ? KEEL_CAUSE_NONE : resolve_route(cm_id);

	if (cause)
		end(cm_id, cause);
}

static void wake_for_path(struct keel_path_query *query)
{
	struct keel_cm_id *cm_id = keel_container_of(query, struct keel_cm_id, path_query);

	cm_id->timer.expired = resolve_route_again;
	keel_timer_start(&cm_id->timer, cm_id->reactor, 0);
}

/* Advances the connection by one event. Returns the cause, if the event ends the connection. */
static int advance(struct keel_cm_id *cm_id, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return resolve_route(cm_id);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		keel_path_cache_finish(&cm_id->reactor->paths, &cm_id->path_query, cm_id->id);
		return send_request(cm_id);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		cm_id->connected = true;
		return take_response(cm_id, &event->param.conn);
	case RDMA_CM_EVENT_ESTABLISHED:
		cm_id->connected = true;
		if (cm_id->service == KEEL_SERVICE_DGRAM && cm_id->qp) {
			cm_id->path = event->param.ud.ah_attr;
			keel_tuning_apply_to_path(cm_id->qp->nic, &cm_id->path);
		}
		return cm_id->accepted ? 0 : take_late_response(cm_id, &event->param.conn);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return KEEL_CAUSE_NO_ROUTE;
	case RDMA_CM_EVENT_UNREACHABLE:
		/* This is how a datagram service rejects. A timeout's status is negative. */
		if (cm_id->service == KEEL_SERVICE_DGRAM && event->status > 0)
			return explain_rejection(cm_id, event);
		/* On a connection it says that the next hop no longer answers ARP. */
		return cm_id->connected ? KEEL_CAUSE_NO_ROUTE : KEEL_CAUSE_NO_ANSWER;
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return KEEL_CAUSE_NO_ANSWER;
	case RDMA_CM_EVENT_REJECTED:
		return cm_id->accepted ? KEEL_CAUSE_DISCONNECTED : explain_rejection(cm_id, event);
	case RDMA_CM_EVENT_DISCONNECTED:
		return KEEL_CAUSE_DISCONNECTED;
	default:
		return 0;
	}
}

static void handle_event(struct keel_cm_sink *sink, const struct rdma_cm_event *event)
{
	struct keel_cm_id *cm_id = keel_container_of(sink, struct keel_cm_id, sink);
	bool was_connected = cm_id->connected;
	int cause;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		take_request(cm_id, event);
		return;
	}
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		keel_monitor_prompt(FI_KEEL_SOURCE_VERBS);
		keel_cm_id_release_id(cm_id, KEEL_CAUSE_DEVICE_GONE);
		return;
	}
	/* A bond has failed over. If it is one device, as with LAG, connections go on working. */
	if (event->event == RDMA_CM_EVENT_ADDR_CHANGE && cm_id->listening.on) {
		keel_cm_id_release_id(cm_id, KEEL_CAUSE_ADDRESS);
		return;
	}
	if (cm_id->ended)
		return;
	cause = advance(cm_id, event);
	if (cause)
		end(cm_id, cause);
	else if (cm_id->ops && cm_id->connected && !was_connected)
		cm_id->ops->established(cm_id->owner, cm_id);
}

static void destroy_id(struct keel_cm_id *cm_id)
{
	keel_path_cache_finish(&cm_id->reactor->paths, &cm_id->path_query, NULL);
	if (cm_id->id)
		rdma_destroy_id(cm_id->id);
	cm_id->id = NULL;
}

static enum rdma_port_space port_space(const struct keel_cm_id *cm_id)
{
	return cm_id->service == KEEL_SERVICE_DGRAM ? RDMA_PS_UDP : RDMA_PS_TCP;
}

/* An AF_IB address names its port space too. */
static union keel_addr in_own_space(const struct keel_cm_id *cm_id, union keel_addr addr)
{
	if (addr.sa.sa_family == AF_IB)
		addr.ib.sib_sid =
			htobe64((uint64_t)port_space(cm_id) << 16 | keel_addr_name(&addr).port);
	return addr;
}

/* An accepted connection on iWARP has its listener's traffic class. */
static int start_listening(struct keel_cm_id *cm_id)
{
	struct keel_settings settings;

	keel_settings_read(&settings);
	keel_tuning_apply_to_id(&settings, cm_id->id);
	return rdma_listen(cm_id->id, cm_id->listening.backlog) ? keel_errno() : 0;
}

/* The owner's resources are on the device that it was first bound to, unless it can follow. */
static bool can_stay(const struct keel_cm_id *cm_id)
{
	const struct rdma_cm_id *id = cm_id->id;

	if (cm_id->ops && cm_id->ops->follow && id->verbs)
		return cm_id->ops->follow(cm_id->owner, ibv_get_device_name(id->verbs->device),
					  id->port_num);
	return !is_on_another_device(cm_id);
}

static int bind_id(struct keel_cm_id *cm_id)
{
	union keel_addr local = in_own_space(cm_id, cm_id->local);
	struct rdma_cm_id *id;
	int ret;

	/* Read before binding too: rdma_cm does not say which index it takes, and GIDs can move. */
	ret = keel_ifaddr_gid_indexes(cm_id->reactor->channel, local, &cm_id->gid_indexes);
	if (ret)
		return ret;
	if (rdma_create_id(cm_id->reactor->channel, &id, &cm_id->sink, port_space(cm_id)))
		return keel_errno();
	cm_id->id = id;
	if (rdma_bind_addr(id, &local.sa))
		ret = keel_errno();
	else
		ret = can_stay(cm_id) ? note_binding(cm_id) : -FI_EADDRNOTAVAIL;
	if (!ret && cm_id->listening.on)
		ret = start_listening(cm_id);
	if (ret)
		destroy_id(cm_id);
	return ret;
}

static void rebind(struct keel_timer *timer)
{
	struct keel_cm_id *cm_id = keel_container_of(timer, struct keel_cm_id, timer);

	keel_timer_stop(timer);
	if (bind_id(cm_id))
		keel_timer_start(timer, cm_id->reactor, REBIND_INTERVAL);
	else
		keel_info(EP_CTRL, "%s is bound again", keel_addr_text(&cm_id->local).text);
}

void keel_cm_id_release_id(struct keel_cm_id *cm_id, int cause)
{
	destroy_id(cm_id);
	if (!cm_id->requested && !cm_id->qp) {
		/* Removal of a device waits for its ids, and a new id could still bind to it. */
		if (cause == KEEL_CAUSE_DEVICE_GONE)
			keel_timer_start(&cm_id->timer, cm_id->reactor, REBIND_INTERVAL);
		else
			rebind(&cm_id->timer);
	} else if (!cm_id->ended) {
		end(cm_id, cause);
	}
}

bool keel_cm_id_suspect_path(const struct keel_cm_id *cm_id, int cause)
{
	if (!keel_cause_is_path(cause) && cause != KEEL_CAUSE_DEVICE)
		return false;
	keel_monitor_prompt(FI_KEEL_SOURCE_RETRY);
	if (!cm_id || !cm_id->id)
		return false;
	keel_path_cache_suspect(&cm_id->reactor->paths, cm_id->id);
	return cm_id->path_query.record_was_old;
}

bool keel_cm_id_has_port(const struct keel_cm_id *cm_id, uint64_t max_age)
{
	return port_of(cm_id, max_age).active;
}

int keel_cm_id_open_from(struct keel_cm_id **cm_id, const struct keel_cm_id *bound)
{
	union keel_addr local = bound->local;

	keel_addr_set_port(&local, 0);
	/* It waits for its address, or only for its port number. */
	if (!bound->id)
		return keel_cm_id_open(cm_id, bound->reactor, bound->service, &local);
	*cm_id = allocate(bound->reactor, bound->service);
	if (!*cm_id)
		return -FI_ENOMEM;
	copy_binding(*cm_id, bound);
	(*cm_id)->local = local;
	(*cm_id)->unbound = true;
	return 0;
}

int keel_cm_id_open(struct keel_cm_id **cm_id, struct keel_reactor *reactor,
		    enum keel_service service, const union keel_addr *addr)
{
	struct keel_cm_id *opened = allocate(reactor, service);
	int ret;

	if (!opened)
		return -FI_ENOMEM;
	opened->local = *addr;
	ret = bind_id(opened);
	if (ret)
		keel_cm_id_close(opened);
	else
		*cm_id = opened;
	return ret;
}

static void destroy(struct keel_cm_id *cm_id)
{
	if (cm_id->id && keel_cause_is_path(cm_id->ended))
		keel_path_cache_suspect(&cm_id->reactor->paths, cm_id->id);
	destroy_id(cm_id);
	keel_timer_stop(&cm_id->timer);
	keel_list_remove(&cm_id->node);
	free(cm_id);
}

static void close_again(struct keel_timer *timer)
{
	keel_cm_id_close(keel_container_of(timer, struct keel_cm_id, timer));
}

void keel_cm_id_close(struct keel_cm_id *cm_id)
{
	if (!cm_id)
		return;
	if (!cm_id->requested || !must_not_send(cm_id)) {
		destroy(cm_id);
		return;
	}
	cm_id->ops = NULL;
	cm_id->qp = NULL;
	cm_id->ended = KEEL_CAUSE_CANCELED;
	cm_id->timer.expired = close_again;
	keel_timer_start(&cm_id->timer, cm_id->reactor, ROUTE_CHECK_INTERVAL);
}

void keel_cm_id_close_rest(struct keel_reactor *reactor)
{
	struct keel_cm_id *cm_id, *next;

	keel_lock_slow(&reactor->lock);
	keel_list_for_each_safe(cm_id, next, &reactor->cm_ids, node)
		destroy(cm_id);
	keel_unlock_slow(&reactor->lock);
}

int keel_cm_id_move(struct keel_cm_id *cm_id, struct keel_reactor *reactor)
{
	if (cm_id->id && rdma_migrate_id(cm_id->id, reactor->channel))
		return keel_errno();
	cm_id->reactor = reactor;
	keel_list_move(&reactor->cm_ids, &cm_id->node);
	return 0;
}

int keel_cm_id_listen(struct keel_cm_id *cm_id, int backlog)
{
	int ret;

	cm_id->listening.backlog = backlog;
	ret = cm_id->id ? start_listening(cm_id) : 0;
	cm_id->listening.on |= !ret;
	return ret;
}

/* rdma_cm has one error for an address that is not here, and for one with no port number left. */
static int explain_failed_resolve(const struct keel_cm_id *cm_id, int error)
{
	return error == -FI_EADDRNOTAVAIL && cm_id->unbound &&
			       keel_addr_is_routed(&cm_id->local, &cm_id->local)
		       ? -FI_EADDRINUSE
		       : error;
}

int keel_cm_id_connect(struct keel_cm_id *cm_id, struct keel_qp *qp, const union keel_addr *dest,
		       const void *data, size_t len)
{
	union keel_addr remote = in_own_space(cm_id, *dest);
	union keel_addr local = in_own_space(cm_id, cm_id->local);

	if (cm_id->unbound &&
	    rdma_create_id(cm_id->reactor->channel, &cm_id->id, &cm_id->sink, port_space(cm_id)))
		return keel_errno();
	if (!cm_id->id)
		rebind(&cm_id->timer);
	if (!cm_id->id)
		return -FI_EADDRNOTAVAIL;
	/* A scope is an interface number, which means nothing on the host that it came from. */
	if (keel_addr_is_link_local(&remote) && keel_addr_is_link_local(&cm_id->local))
		remote.in6.sin6_scope_id = cm_id->local.in6.sin6_scope_id;
	keel_tuning_apply_to_id(qp->nic->settings, cm_id->id);
	if (rdma_resolve_addr(cm_id->id, cm_id->unbound ? &local.sa : NULL, &remote.sa,
			      KEEL_RESOLVE_TIMEOUT_MS))
		return explain_failed_resolve(cm_id, keel_errno());
	cm_id->peer = remote;
	take_qp(cm_id, qp);
	cm_id->data.len = len;
	if (len)
		memcpy(cm_id->data.bytes, data, len);
	return 0;
}

/* On RoCE the path has the MTU of the port that asks, so the response names a smaller one. */
static int start_accepted_qp(struct keel_cm_id *request, struct rdma_conn_param *param,
			     struct keel_cm_frame *frame)
{
	uint8_t mtu = request->qp->nic->caps.iwarp ? 0 : port_of(request, MTU_MAX_AGE).mtu;
	int ret = keel_qp_connect(request->qp, request->id, param, mtu);

	if (mtu && mtu < IBV_MTU_4096)
		param->private_data_len =
			keel_cm_frame_write_mtu(frame, param->private_data_len, mtu);
	if (!ret)
		keel_ece_offer(request->id, request->qp->verbs);
	return ret;
}

int keel_cm_id_accept(struct keel_cm_id *request, struct keel_qp *qp, const void *data, size_t len)
{
	struct rdma_conn_param param;
	struct keel_cm_frame frame;
	int ret;

	if (request->ended)
		return -FI_ECONNABORTED;
	take_qp(request, qp);
	if (must_not_send(request))
		return -FI_EHOSTUNREACH;
	ret = keel_qp_prepare_scratch(request->qp, request->peer_scratch);
	if (ret)
		return ret;
	request->accepted = true;
	param = make_param(request, &frame, data, len);
	if (request->service != KEEL_SERVICE_DGRAM)
		ret = start_accepted_qp(request, &param, &frame);
	if (!ret && rdma_accept(request->id, &param))
		ret = keel_errno();
	return ret;
}

void keel_cm_id_reject(struct keel_cm_id *request, const void *data, size_t len)
{
	struct keel_cm_frame frame;

	if (request->id && !must_not_send(request))
		rdma_reject(request->id, &frame,
			    keel_cm_frame_write(&frame, request->service, data, len, NULL));
	keel_cm_id_close(request);
}

void keel_cm_id_note_data(struct keel_cm_id *cm_id)
{
	if (cm_id->id)
		rdma_notify(cm_id->id, IBV_EVENT_COMM_EST);
}

bool keel_cm_id_is_tied_to_request(const struct keel_cm_id *cm_id)
{
	return cm_id && cm_id->qp && cm_id->qp->nic->caps.iwarp && cm_id->requested &&
	       !cm_id->accepted && !cm_id->connected && !cm_id->ended;
}

bool keel_cm_id_will_explain(const struct keel_cm_id *cm_id, int cause)
{
	return cause == IBV_WC_WR_FLUSH_ERR && keel_cm_id_is_tied_to_request(cm_id);
}

void keel_cm_id_disconnect(struct keel_cm_id *cm_id)
{
	if (cm_id->id && (cm_id->connected || cm_id->accepted) && !must_not_send(cm_id))
		rdma_disconnect(cm_id->id);
	if (!cm_id->ended)
		cm_id->ended = KEEL_CAUSE_CANCELED;
}

bool keel_cm_id_is_on(const struct keel_cm_id *cm_id, const struct keel_nic *nic)
{
	return !strcmp(cm_id->device, nic->caps.name);
}
