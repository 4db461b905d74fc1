/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/conn.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nic/binding.h"
#include "nic/cause.h"
#include "nic/gids.h"
#include "nic/monitor.h"
#include "nic/tuning.h"
#include "util/clock.h"
#include "util/log.h"

/* The monitor says when an address is back, but not when a port number is free again. */
#define REBIND_INTERVAL KEEL_SECOND
#define ROUTE_CHECK_INTERVAL (100 * KEEL_MILLISECOND)

enum {
	RESOLVE_TIMEOUT_MS = 5000,
	RNR_RETRY_FOREVER = 7,
	/* InfiniBand's reason for a rejection by the application. */
	REJECTED_BY_CONSUMER = 28,
};

static int read_frame(struct keel_conn *conn, const struct rdma_conn_param *param)
{
	int cause = keel_conn_frame_read(&conn->data, param, conn->service, &conn->peer);

	if (!cause)
		conn->peer_scratch = keel_conn_frame_find_scratch(param, &conn->data);
	return cause;
}

/* Readies the QP for keel_qp_prepare_empty_read(), as far as the peer has been heard. */
static int prepare_scratch(struct keel_conn *conn)
{
	struct keel_nic *nic = conn->qp->nic;

	if (!nic->traits.iwarp ||
	    (!conn->peer_scratch.rkey && !keel_nic_lacks(nic, KEEL_LACKS_EMPTY_READ)))
		return 0;
	conn->qp->peer_scratch = conn->peer_scratch;
	return keel_scratch_open(&nic->scratch, nic->pd);
}

static struct rdma_conn_param make_param(const struct keel_conn *conn,
					 struct keel_conn_frame *frame, const void *data,
					 size_t len)
{
	const struct keel_nic *nic = conn->qp->nic;
	int serves = keel_min(nic->traits.max_reads, nic->traits.attr.max_qp_rd_atom);
	int issues = keel_min(nic->traits.max_reads, nic->traits.attr.max_qp_init_rd_atom);
	uint8_t frame_size = keel_conn_frame_write(frame, conn->service, data, len);

	if (keel_nic_lacks(nic, KEEL_LACKS_EMPTY_READ))
		frame_size = keel_conn_frame_add_scratch(frame, frame_size, nic->scratch);
	return (struct rdma_conn_param){
		.private_data = frame,
		.private_data_len = frame_size,
		.responder_resources = keel_min(conn->responder_resources, serves),
		.initiator_depth = keel_min(conn->initiator_depth, issues),
		.flow_control = 1,
		.retry_count = keel_tuning_retry_count(conn->qp->nic),
		.rnr_retry_count = RNR_RETRY_FOREVER,
		.srq = conn->qp->verbs->srq != NULL,
		.qp_num = conn->qp->verbs->qp_num,
	};
}

/*
 * An address loses its routes at once, and its GID a moment later. Its QPs fail in between, which
 * is just when a disconnect would be sent. Without the GID the kernel sends nothing.
 */
static bool must_keep_quiet(const struct keel_conn *conn)
{
	return conn->needs_route && conn->id && !keel_addr_is_routed(&conn->local, &conn->peer);
}

static void take_qp(struct keel_conn *conn, struct keel_qp *qp)
{
	conn->qp = qp;
	conn->needs_route = keel_nic_lacks(qp->nic, KEEL_LACKS_STURDY_CM);
}

/* siw makes its TCP connection within rdma_connect(), which fails in place of an event. */
static int explain_failed_connect(int error)
{
	if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE)
		return KEEL_CAUSE_NO_LISTENER;
	return error == ETIMEDOUT ? KEEL_CAUSE_NO_ANSWER : KEEL_CAUSE_NO_ROUTE;
}

static int send_request(struct keel_conn *conn)
{
	struct keel_nic *nic = conn->qp->nic;
	struct rdma_conn_param param;
	struct keel_conn_frame frame;

	if (!keel_conn_is_on(conn, nic) || must_keep_quiet(conn))
		return KEEL_CAUSE_NO_ROUTE;
	if (prepare_scratch(conn))
		return KEEL_CAUSE_PIN_LIMIT;
	param = make_param(conn, &frame, conn->data.bytes, conn->data.len);
	conn->requested = true;
	/* On iWARP the kernel starts the QP by itself. */
	conn->qp->live = nic->traits.iwarp;
	return rdma_connect(conn->id, &param) ? explain_failed_connect(errno) : KEEL_CAUSE_NONE;
}

static int take_response(struct keel_conn *conn, const struct rdma_conn_param *param)
{
	int cause = read_frame(conn, param);

	if (!cause && (keel_qp_connect(conn->qp, conn->id, NULL) || rdma_establish(conn->id)))
		cause = KEEL_CAUSE_DEVICE;
	return cause;
}

/* iWARP and datagrams have no CONNECT_RESPONSE, and bring the answer with ESTABLISHED. */
static int take_late_response(struct keel_conn *conn, const struct rdma_conn_param *param)
{
	int cause = read_frame(conn, param);

	return !cause && conn->qp && prepare_scratch(conn) ? KEEL_CAUSE_PIN_LIMIT : cause;
}

static int explain_rejection(struct keel_conn *conn, const struct rdma_cm_event *event)
{
	int cause = read_frame(conn, &event->param.conn);

	if (!cause)
		return KEEL_CAUSE_REJECTED;
	if (keel_conn_frame_is_in(&event->param.conn))
		return cause;
	/* The kernel rejects in the application's name when it closes an unanswered request. */
	return event->status == REJECTED_BY_CONSUMER && conn->service != KEEL_SERVICE_DGRAM
		       ? KEEL_CAUSE_DISCONNECTED
		       : KEEL_CAUSE_NO_LISTENER;
}

static void handle_event(struct keel_cm_sink *sink, const struct rdma_cm_event *event);

static void rebind(struct keel_timer *timer);

static struct keel_conn *allocate(struct keel_reactor *reactor, enum keel_service service)
{
	struct keel_conn *conn = calloc(1, sizeof(*conn));

	if (conn) {
		conn->reactor = reactor;
		keel_list_append(&reactor->conns, &conn->node);
		keel_timer_init(&conn->timer, rebind);
		conn->sink.event = handle_event;
		conn->service = service;
		conn->responder_resources = UINT8_MAX;
		conn->initiator_depth = UINT8_MAX;
	}
	return conn;
}

/* Notes where rdma_cm has put the id, which is needed after the id has gone. */
static int note_place(struct keel_conn *conn)
{
	struct rdma_cm_id *id = conn->id;
	struct keel_gids gids;
	int ret;

	keel_addr_import(&conn->local, &id->route.addr.src_storage,
			 sizeof(struct sockaddr_storage));
	if (!id->verbs)
		return 0;
	snprintf(conn->device, sizeof(conn->device), "%s", ibv_get_device_name(id->verbs->device));
	conn->port = id->port_num;
	ret = keel_gids_read(&gids, id->verbs);
	conn->gid_places |= keel_gids_places(&gids, conn->port, &conn->local);
	keel_gids_free(&gids);
	return ret;
}

/* A request may be rejected before it has a QP to ask. */
static bool device_needs_route(struct ibv_context *context)
{
	struct keel_traits traits;

	return !keel_traits_query(&traits, context) && (traits.lacks & KEEL_LACKS_STURDY_CM);
}

static void take_request(struct keel_conn *listener, const struct rdma_cm_event *event)
{
	struct keel_conn *request = allocate(listener->reactor, listener->service);
	const struct rdma_conn_param *param = &event->param.conn;
	int cause;

	if (!request) {
		rdma_destroy_id(event->id);
		return;
	}
	request->id = event->id;
	request->id->context = &request->sink;
	request->requested = true;
	request->needs_route = device_needs_route(event->id->verbs);
	request->responder_resources = param->responder_resources;
	request->initiator_depth = param->initiator_depth;
	keel_addr_import(&request->peer, &event->id->route.addr.dst_storage,
			 sizeof(struct sockaddr_storage));
	cause = note_place(request) ? KEEL_CAUSE_DEVICE : read_frame(request, param);
	if (cause == KEEL_CAUSE_FOREIGN)
		keel_warn(EP_CTRL, "refused a connection from %s: %s",
			  keel_addr_text(&request->peer).text, keel_cause_text(cause));
	if (cause)
		keel_conn_reject(request, NULL, 0);
	else
		listener->ops->requested(listener->owner, request);
}

/* Takes the connection one step on. Returns the cause, if that step is its end. */
static int advance(struct keel_conn *conn, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(conn->id, RESOLVE_TIMEOUT_MS) ? KEEL_CAUSE_NO_ROUTE : 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return send_request(conn);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		conn->connected = true;
		return take_response(conn, &event->param.conn);
	case RDMA_CM_EVENT_ESTABLISHED:
		conn->connected = true;
		if (conn->service == KEEL_SERVICE_DGRAM && conn->qp) {
			conn->path = event->param.ud.ah_attr;
			keel_tuning_apply_to_path(conn->qp->nic, &conn->path);
		}
		return conn->accepted ? 0 : take_late_response(conn, &event->param.conn);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return KEEL_CAUSE_NO_ROUTE;
	case RDMA_CM_EVENT_UNREACHABLE:
		/* This is how a datagram service says no. A time-out's status is negative. */
		if (conn->service == KEEL_SERVICE_DGRAM && event->status > 0)
			return explain_rejection(conn, event);
		/* On a connection it says that the next hop no longer answers ARP. */
		return conn->connected ? KEEL_CAUSE_NO_ROUTE : KEEL_CAUSE_NO_ANSWER;
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return KEEL_CAUSE_NO_ANSWER;
	case RDMA_CM_EVENT_REJECTED:
		return conn->accepted ? KEEL_CAUSE_DISCONNECTED : explain_rejection(conn, event);
	case RDMA_CM_EVENT_DISCONNECTED:
		return KEEL_CAUSE_DISCONNECTED;
	default:
		return 0;
	}
}

static void handle_event(struct keel_cm_sink *sink, const struct rdma_cm_event *event)
{
	struct keel_conn *conn = keel_container_of(sink, struct keel_conn, sink);
	bool was_connected = conn->connected;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		take_request(conn, event);
		return;
	}
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		keel_monitor_prompt(FI_KEEL_SOURCE_VERBS);
		keel_conn_let_go(conn, KEEL_CAUSE_DEVICE_GONE);
		return;
	}
	if (conn->ended)
		return;
	conn->ended = advance(conn, event);
	if (!conn->ops)
		return;
	if (conn->ended && conn->ops->ended)
		conn->ops->ended(conn->owner, conn, conn->ended);
	else if (conn->connected && !was_connected)
		conn->ops->established(conn->owner, conn);
}

static void destroy_id(struct keel_conn *conn)
{
	if (conn->id)
		rdma_destroy_id(conn->id);
	conn->id = NULL;
}

/* Once it has had a device, it takes no other: its owner's resources are on that one. */
static bool is_on_another_device(const struct keel_conn *conn)
{
	return *conn->device &&
	       (!conn->id->verbs ||
		strcmp(conn->device, ibv_get_device_name(conn->id->verbs->device)) != 0);
}

static enum rdma_port_space port_space(const struct keel_conn *conn)
{
	return conn->service == KEEL_SERVICE_DGRAM ? RDMA_PS_UDP : RDMA_PS_TCP;
}

/* An AF_IB address names its port space too. */
static union keel_addr in_own_space(const struct keel_conn *conn, union keel_addr addr)
{
	if (addr.sa.sa_family == AF_IB)
		addr.ib.sib_sid =
			htobe64((uint64_t)port_space(conn) << 16 | keel_addr_name(&addr).port);
	return addr;
}

/* An accepted connection on iWARP has its listener's traffic class. */
static int start_listening(struct keel_conn *conn)
{
	struct keel_settings settings;

	keel_settings_read(&settings);
	keel_tuning_apply_to_id(&settings, conn->id);
	return rdma_listen(conn->id, conn->backlog) ? keel_errno() : 0;
}

static int bind_id(struct keel_conn *conn)
{
	union keel_addr local = in_own_space(conn, conn->local);
	struct rdma_cm_id *id;
	int ret;

	/* rdma_cm does not say which place it takes, and the GID may leave it at once. */
	ret = keel_binding_gid_places(conn->reactor->channel, local, &conn->gid_places);
	if (ret)
		return ret;
	if (rdma_create_id(conn->reactor->channel, &id, &conn->sink, port_space(conn)))
		return keel_errno();
	conn->id = id;
	if (rdma_bind_addr(id, &local.sa))
		ret = keel_errno();
	else
		ret = is_on_another_device(conn) ? -FI_EADDRNOTAVAIL : note_place(conn);
	if (!ret && conn->listens)
		ret = start_listening(conn);
	if (ret)
		destroy_id(conn);
	return ret;
}

static void rebind(struct keel_timer *timer)
{
	struct keel_conn *conn = keel_container_of(timer, struct keel_conn, timer);

	keel_timer_stop(timer);
	if (bind_id(conn))
		keel_timer_start(timer, conn->reactor, REBIND_INTERVAL);
	else
		keel_info(EP_CTRL, "%s is bound again", keel_addr_text(&conn->local).text);
}

void keel_conn_let_go(struct keel_conn *conn, int cause)
{
	destroy_id(conn);
	if (!conn->requested && !conn->qp) {
		/* A device that is going waits for its ids, and would take a new one. */
		if (cause == KEEL_CAUSE_DEVICE_GONE)
			keel_timer_start(&conn->timer, conn->reactor, REBIND_INTERVAL);
		else
			rebind(&conn->timer);
	} else if (!conn->ended) {
		conn->ended = cause;
		if (conn->ops && conn->ops->ended)
			conn->ops->ended(conn->owner, conn, cause);
	}
}

void keel_conn_suspect_port(int cause)
{
	if (keel_cause_is_path(cause) || cause == KEEL_CAUSE_DEVICE)
		keel_monitor_prompt(FI_KEEL_SOURCE_RETRY);
}

bool keel_conn_has_port(const struct keel_conn *conn)
{
	struct ibv_port_attr attr;

	return conn->id && conn->id->verbs && !ibv_query_port(conn->id->verbs, conn->port, &attr) &&
	       attr.state == IBV_PORT_ACTIVE;
}

int keel_conn_open(struct keel_conn **conn, struct keel_reactor *reactor, enum keel_service service,
		   const union keel_addr *addr)
{
	struct keel_conn *opened = allocate(reactor, service);
	int ret;

	if (!opened)
		return -FI_ENOMEM;
	opened->local = *addr;
	ret = bind_id(opened);
	if (ret)
		keel_conn_close(opened);
	else
		*conn = opened;
	return ret;
}

static void destroy(struct keel_conn *conn)
{
	destroy_id(conn);
	keel_timer_stop(&conn->timer);
	keel_list_remove(&conn->node);
	free(conn);
}

static void close_again(struct keel_timer *timer)
{
	keel_conn_close(keel_container_of(timer, struct keel_conn, timer));
}

void keel_conn_close(struct keel_conn *conn)
{
	if (!conn)
		return;
	if (!conn->requested || !must_keep_quiet(conn)) {
		destroy(conn);
		return;
	}
	conn->ops = NULL;
	conn->qp = NULL;
	conn->ended = KEEL_CAUSE_CANCELED;
	conn->timer.expired = close_again;
	keel_timer_start(&conn->timer, conn->reactor, ROUTE_CHECK_INTERVAL);
}

void keel_conn_close_rest(struct keel_reactor *reactor)
{
	struct keel_conn *conn, *next;

	keel_gate_borrow(&reactor->gate);
	keel_list_for_each_safe(conn, next, &reactor->conns, node)
		destroy(conn);
	keel_gate_return(&reactor->gate);
}

int keel_conn_move(struct keel_conn *conn, struct keel_reactor *reactor)
{
	if (conn->id && rdma_migrate_id(conn->id, reactor->channel))
		return keel_errno();
	conn->reactor = reactor;
	keel_list_move(&reactor->conns, &conn->node);
	return 0;
}

int keel_conn_listen(struct keel_conn *conn, int backlog)
{
	int ret;

	conn->backlog = backlog;
	ret = conn->id ? start_listening(conn) : 0;
	conn->listens |= !ret;
	return ret;
}

int keel_conn_connect(struct keel_conn *conn, struct keel_qp *qp, const union keel_addr *dest,
		      const void *data, size_t len)
{
	union keel_addr remote = in_own_space(conn, *dest);

	if (!conn->id)
		rebind(&conn->timer);
	if (!conn->id)
		return -FI_EADDRNOTAVAIL;
	/* A scope is an interface number, which means nothing on the host that it came from. */
	if (keel_addr_is_link_local(&remote) && keel_addr_is_link_local(&conn->local))
		remote.in6.sin6_scope_id = conn->local.in6.sin6_scope_id;
	keel_tuning_apply_to_id(qp->nic->settings, conn->id);
	if (rdma_resolve_addr(conn->id, NULL, &remote.sa, RESOLVE_TIMEOUT_MS))
		return keel_errno();
	conn->peer = remote;
	take_qp(conn, qp);
	conn->data.len = len;
	if (len)
		memcpy(conn->data.bytes, data, len);
	return 0;
}

int keel_conn_accept(struct keel_conn *request, struct keel_qp *qp, const void *data, size_t len)
{
	struct rdma_conn_param param;
	struct keel_conn_frame frame;
	int ret;

	if (request->ended)
		return -FI_ECONNABORTED;
	take_qp(request, qp);
	if (must_keep_quiet(request))
		return -FI_EHOSTUNREACH;
	ret = prepare_scratch(request);
	if (ret)
		return ret;
	request->accepted = true;
	param = make_param(request, &frame, data, len);
	ret = request->service == KEEL_SERVICE_DGRAM
		      ? 0
		      : keel_qp_connect(request->qp, request->id, &param);
	if (!ret && rdma_accept(request->id, &param))
		ret = keel_errno();
	return ret;
}

void keel_conn_reject(struct keel_conn *request, const void *data, size_t len)
{
	struct keel_conn_frame frame;

	if (request->id && !must_keep_quiet(request))
		rdma_reject(request->id, &frame,
			    keel_conn_frame_write(&frame, request->service, data, len));
	keel_conn_close(request);
}

void keel_conn_note_data(struct keel_conn *conn)
{
	if (conn->id)
		rdma_notify(conn->id, IBV_EVENT_COMM_EST);
}

bool keel_conn_is_tied_to_request(const struct keel_conn *conn)
{
	return conn && conn->qp && conn->qp->nic->traits.iwarp && conn->requested &&
	       !conn->accepted && !conn->connected && !conn->ended;
}

bool keel_conn_will_explain(const struct keel_conn *conn, int cause)
{
	return cause == IBV_WC_WR_FLUSH_ERR && keel_conn_is_tied_to_request(conn);
}

void keel_conn_disconnect(struct keel_conn *conn)
{
	if (conn->id && (conn->connected || conn->accepted) && !must_keep_quiet(conn))
		rdma_disconnect(conn->id);
	if (!conn->ended)
		conn->ended = KEEL_CAUSE_CANCELED;
}

bool keel_conn_is_on(const struct keel_conn *conn, const struct keel_nic *nic)
{
	return !strcmp(conn->device, nic->traits.name);
}
